kindling_sources(kindling nn cnn.cpp embedding.cpp mlp.cpp recommender.cpp)

if(TARGET hwy::hwy)
  kindling_sources(kindling fused detail/recommender_step.cpp)
else()
  kindling_sources(kindling nn detail/recommender_step_absent.cpp)
endif()

kindling_sources(kindling resnet freeze.cpp resnet.cpp weights.cpp)
# A unit of its own, so that only the programs that call it link TorchScript's code.
kindling_sources(kindling torchscript torchscript.cpp)
