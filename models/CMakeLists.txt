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
  kindling_sources(kindling steps detail/recommender_step.cpp)
else()
  kindling_sources(kindling nn detail/recommender_step_absent.cpp)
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

kindling_sources(kindling onnx
  onnx.cpp
  detail/onnx/arithmetic.cpp
  detail/onnx/batch_size.cpp
  detail/onnx/export_function.cpp
  detail/onnx/file.cpp
  detail/onnx/graph.cpp
  detail/onnx/layers.cpp
  detail/onnx/pooling.cpp
  detail/onnx/rearrangements.cpp
  detail/onnx/recurrent.cpp
  detail/onnx/tracer.cpp
  detail/onnx/translations.cpp)
kindling_feature(onnx)
