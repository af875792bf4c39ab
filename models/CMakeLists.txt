kindling_sources(kindling nn
  cnn.cpp
  embedding.cpp
  freeze.cpp
  mlp.cpp
  recommender.cpp
  resnet.cpp
  tabular.cpp
  weights.cpp
  detail/norm_block.cpp)

if(TARGET hwy::hwy)
  kindling_sources(kindling steps
    detail/norm_block_kernels.cpp
    detail/recommender_step.cpp)
else()
  kindling_sources(kindling nn
    detail/norm_block_kernels_absent.cpp
    detail/recommender_step_absent.cpp)
endif()

# A unit of its own, so that only the programs that call it link TorchScript's code.
kindling_sources(kindling torchscript torchscript.cpp)

kindling_sources(kindling exported
  exported.cpp
  detail/exported/archive.cpp
  detail/exported/arguments.cpp
  detail/exported/graph.cpp
  detail/exported/input_shapes.cpp
  detail/exported/layers.cpp
  detail/exported/nodes.cpp
  detail/exported/scalar_operators.cpp
  detail/exported/signature.cpp
  detail/exported/size_expression.cpp)
