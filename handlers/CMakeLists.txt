kindling_sources(kindling loggers json_lines.cpp logger.cpp detail/log_channel.cpp detail/tensor_summaries.cpp)
kindling_sources(kindling handlers nan_guard.cpp nvtx_ranges.cpp progress.cpp validation.cpp)
kindling_sources(kindling handlers
  detail/chrome_trace.cpp detail/step_probe.cpp detail/timeline.cpp profile_report.cpp profile_verdict.cpp profiler.cpp)
