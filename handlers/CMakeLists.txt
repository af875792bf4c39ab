kindling_sources(kindling handlers *.cpp detail/*.cpp)
kindling_sources(kindling json *logger.cpp detail/log_*.cpp detail/mlflow_*.cpp
  detail/event_records.cpp detail/png.cpp detail/tensor_summaries.cpp detail/value_json.cpp)
