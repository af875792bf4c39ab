kindling_sources(kindling handlers
  best_weights.cpp
  checkpoint.cpp
  early_stopping.cpp
  lr_finder.cpp
  nan_guard.cpp
  nvtx_ranges.cpp
  output_store.cpp
  profile_report.cpp
  profile_verdict.cpp
  profiler.cpp
  progress.cpp
  report.cpp
  signals.cpp
  time_limit.cpp
  timer.cpp
  validation.cpp
  value_schedule.cpp
  weight_average.cpp
  detail/checkpoint_folder.cpp
  detail/chrome_trace.cpp
  detail/report_chart.cpp
  detail/report_history.cpp
  detail/report_history_state.cpp
  detail/report_markup.cpp
  detail/report_page.cpp
  detail/report_tables.cpp
  detail/step_probe.cpp
  detail/timeline.cpp)

kindling_sources(kindling json
  csv_logger.cpp
  json_lines_logger.cpp
  logger.cpp
  mlflow_logger.cpp
  table_logger.cpp
  tensorboard_logger.cpp
  detail/event_records.cpp
  detail/log_channel.cpp
  detail/log_names.cpp
  detail/mlflow_client.cpp
  detail/mlflow_input.cpp
  detail/mlflow_sender.cpp
  detail/png.cpp
  detail/tensor_summaries.cpp
  detail/value_json.cpp)
if(TARGET CURL::libcurl)
  kindling_sources(kindling json detail/http.cpp)
  target_link_libraries(kindling PRIVATE CURL::libcurl)
  kindling_feature(mlflow)
else()
  kindling_sources(kindling json detail/http_absent.cpp)
endif()
