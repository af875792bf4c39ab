kindling_sources(kindling metrics
  average.cpp derived.cpp device_memory.cpp distributions.cpp epoch_metric.cpp images.cpp mean_metric.cpp moments.cpp
  order_statistics.cpp ranking.cpp reductions.cpp regression.cpp throughput.cpp)
kindling_sources(kindling metrics
  accuracy.cpp calibration.cpp classification.cpp curves.cpp
  detail/classifier_metric.cpp detail/decision_metric.cpp detail/paired.cpp detail/score_metric.cpp)
