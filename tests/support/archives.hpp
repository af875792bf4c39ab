#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <caffe2/serialize/inline_container.h>

// An archive of torch.export, taken apart so that it can be changed.
namespace test {

using Records = std::map<std::string, std::string>;

inline Records read_records(const std::filesystem::path& path) {
  caffe2::serialize::PyTorchStreamReader zip(path.string());
  Records records;
  for (const std::string& name : zip.getAllRecords()) {
    if (name.starts_with(".data/") || name == "byteorder") continue;  // The writer adds them.
    const auto [bytes, size] = zip.getRecord(name);
    records[name] = size == 0 ? "" : std::string(static_cast<const char*>(bytes.get()), size);
  }
  return records;
}

inline std::string zipped(const Records& records) {
  std::string file;
  caffe2::serialize::PyTorchStreamWriter zip([&](const void* bytes, size_t size) {
    file.append(static_cast<const char*>(bytes), size);
    return size;
  });
  for (const auto& [name, bytes] : records) zip.writeRecord(name, bytes.data(), bytes.size());
  zip.writeEndOfFile();
  return file;
}

}  // namespace test
