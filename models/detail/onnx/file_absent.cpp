#include <kindling/engine/base/error.hpp>
#include <kindling/models/detail/onnx/file.hpp>

namespace kindling::detail::onnx {

std::string encode(const FileContent& /*content*/) {
  throw InputError(
      "this build of Kindling cannot write ONNX files; install protobuf (libprotobuf-dev and protobuf-compiler), and "
      "build it again");
}

}  // namespace kindling::detail::onnx
