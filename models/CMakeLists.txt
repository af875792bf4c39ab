kindling_sources(kindling nn *.cpp)
if(TARGET hwy::hwy)
  kindling_sources(kindling steps detail/recommender_step.cpp detail/tabular_member.cpp detail/tabular_step.cpp)
  kindling_sources(kindling dispatcher detail/tabular_prediction.cpp)
else()
  kindling_sources(kindling nn detail/recommender_step_absent.cpp detail/tabular_step_absent.cpp)
endif()

# A unit of its own, so that only the programs that call it link TorchScript's code.
kindling_sources(kindling torchscript torchscript.cpp)
kindling_sources(kindling exported exported.cpp detail/exported/*.cpp passes/detail/*.cpp)
kindling_sources(kindling onnx onnx.cpp detail/onnx/*.cpp)
kindling_feature(onnx)
