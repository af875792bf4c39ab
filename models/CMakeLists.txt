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

kindling_sources(kindling onnx
  onnx.cpp
  detail/onnx/arithmetic.cpp
  detail/onnx/batch_size.cpp
  detail/onnx/export_function.cpp
  detail/onnx/graph.cpp
  detail/onnx/layers.cpp
  detail/onnx/pooling.cpp
  detail/onnx/rearrangements.cpp
  detail/onnx/recurrent.cpp
  detail/onnx/tracer.cpp
  detail/onnx/translations.cpp)
if(TARGET protobuf::libprotobuf AND TARGET protobuf::protoc)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(OUTPUT ${generated}/model.pb.cc ${generated}/model.pb.h DEPENDS detail/onnx/model.proto VERBATIM
    COMMAND protobuf::protoc --cpp_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR}/detail/onnx model.proto)
  # A target of its own, so that it does not see the protobuf headers in LibTorch's wheel.
  add_library(kindling_onnx_file OBJECT detail/onnx/file.cpp ${generated}/model.pb.cc)
  kindling_configure(kindling_onnx_file WITHOUT_LIBTORCH)
  set_source_files_properties(${generated}/model.pb.cc PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang>:-w>)
  target_compile_features(kindling_onnx_file PRIVATE cxx_std_20)
  target_include_directories(kindling_onnx_file PRIVATE ${PROJECT_BINARY_DIR}/include)
  target_include_directories(kindling_onnx_file SYSTEM PRIVATE ${generated})
  target_link_libraries(kindling_onnx_file PRIVATE protobuf::libprotobuf)
  target_sources(kindling PRIVATE $<TARGET_OBJECTS:kindling_onnx_file>)
  target_link_libraries(kindling PRIVATE protobuf::libprotobuf)
  kindling_feature(onnx)
else()
  kindling_sources(kindling onnx detail/onnx/file_absent.cpp)
endif()
