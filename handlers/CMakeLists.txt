kindling_sources(kindling handlers json_lines.cpp logger.cpp progress.cpp validation.cpp)
