kindling_sources(kindling handlers json_lines.cpp logger.cpp nan_guard.cpp nvtx_ranges.cpp progress.cpp validation.cpp)
