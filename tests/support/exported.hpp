#pragma once

#include "support/command.hpp"

namespace test {

/// Writes c.json, for one of the models of tests/fixtures/exported/make.py.
inline void write_exported_config(const TemporaryFolder& folder, const std::string& model, const std::string& data) {
  folder.write("c.json",
               R"({"device": "cpu", "threads": 1, "optimizer": {"lr": 0.05}, "train": {"epochs": 6, "batch_size": 8},
    "model": {"type": "exported", "path": ")" KINDLING_FIXTURES "/exported/" +
                   model + R"(.pt2"}, "data": )" + data + '}');
}

/// The summary of a command that has to succeed.
inline nlohmann::json json_of(const Result& result) {
  INFO(result.err);
  REQUIRE(result.status == 0);
  return nlohmann::json::parse(result.out);
}

/// The message of a command that has to refuse its input.
inline std::string refusal_of(const Result& result) {
  CHECK(result.status == 2);
  return result.err;
}

}  // namespace test
