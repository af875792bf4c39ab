kindling_sources(kindling loggers
  csv_logger.cpp json_lines_logger.cpp logger.cpp table_logger.cpp detail/log_channel.cpp detail/tensor_summaries.cpp
  detail/value_json.cpp)
kindling_sources(kindling saving
  best_weights.cpp checkpoint.cpp detail/checkpoint_folder.cpp early_stopping.cpp signals.cpp time_limit.cpp)
kindling_sources(kindling saving lr_finder.cpp output_store.cpp timer.cpp value_schedule.cpp weight_average.cpp)
kindling_sources(kindling handlers nan_guard.cpp nvtx_ranges.cpp progress.cpp validation.cpp)
kindling_sources(kindling handlers
  detail/chrome_trace.cpp detail/step_probe.cpp detail/timeline.cpp profile_report.cpp profile_verdict.cpp profiler.cpp)
kindling_sources(kindling report
  report.cpp detail/report_chart.cpp detail/report_history.cpp detail/report_history_state.cpp detail/report_markup.cpp
  detail/report_page.cpp detail/report_tables.cpp)

kindling_sources(kindling dashboards
  mlflow_logger.cpp tensorboard_logger.cpp detail/event_records.cpp detail/log_names.cpp detail/mlflow_client.cpp
  detail/mlflow_input.cpp detail/mlflow_sender.cpp detail/png.cpp)
if(TARGET CURL::libcurl)
  kindling_sources(kindling dashboards detail/http.cpp)
  target_link_libraries(kindling PRIVATE CURL::libcurl)
  kindling_feature(mlflow)
else()
  kindling_sources(kindling dashboards detail/http_absent.cpp)
endif()
