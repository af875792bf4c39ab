#include "support/command.hpp"
#include "support/files.hpp"

namespace test {
namespace {

std::string example_output(const TemporaryFolder& folder, const std::string& program, const Strings& arguments = {}) {
  const Result result = Command(folder.path, arguments, program).wait();
  INFO(program << ": " << result.err);
  REQUIRE(result.status == 0);
  return result.out;
}

}  // namespace

TEST_CASE("each example learns its task", "[examples]") {
  const TemporaryFolder folder;
  const auto figure = [&](const std::string& program, const Strings& arguments = {}) {
    return std::stod(example_output(folder, program, arguments));
  };
  CHECK(figure("custom_step", {"run"}) > 0.9);
  CHECK(kd::checkpoints_in(folder / "run/checkpoints").size() == 2);
  CHECK(figure("gan") == Approx(3).margin(0.5));
  CHECK(figure("transformer") < 1.5);
  CHECK(figure("surrogate") > 0.99);
  CHECK(figure("reinforce") < 0.5);  // A walk at random ends about 1.1 away.
  CHECK(figure("metric_and_handler") >= 0.9);
  // Its ranks would each need a GPU.
  if (kd::choose_device().is_cpu())
    CHECK(figure("several_ranks", {"2"}) == Approx(figure("several_ranks")).epsilon(1e-4));
}

TEST_CASE("a program with a model of its own has the whole command line", "[examples]") {
  const TemporaryFolder folder;
  example_output(folder, "own_model",
                 {"train", std::filesystem::absolute("apps/examples/own_model.json"), "--out", "run"});
  CHECK(nlohmann::json::parse(example_output(folder, "own_model", {"eval", "run"}))["r2"] > 0.9);
}

TEST_CASE("a program with a step of its own solves its equation", "[examples]") {
  const TemporaryFolder folder;
  example_output(folder, "own_step",
                 {"train", std::filesystem::absolute("apps/examples/own_step.json"), "--out", "run"});
  folder.write("x.npy", npy_file(floats({0.5})));
  const std::string predictions = example_output(folder, "own_step", {"predict", "run", "x.npy"});
  CHECK(std::stod(predictions.substr(predictions.find('\n'))) == Approx(std::exp(-0.5)).margin(0.02));
}

TEST_CASE("a program embeds a trained model", "[examples]") {
  const TemporaryFolder folder;
  std::string table = "size,kind\n";
  for (int size = 0; size < 200; ++size) table += c10::str(size, size < 100 ? ",twig\n" : ",log\n");
  folder.write("wood.csv", table);
  folder.write("c.json", R"({"data": {"type": "csv", "path": "wood.csv", "target": "kind"}, "model": "mlp"})");
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "run"}).status == 0);
  CHECK(example_output(folder, "embedded_model", {"run", "size=170"}) == "log\n");
}

TEST_CASE("--version names Kindling's, LibTorch's and the features", "[trainer]") {
  const TemporaryFolder folder;
  const kd::BuildInfo info = kd::build_info();
  CHECK_THAT(kindling_in(folder, {"--version"}).out,
             has("kindling " + info.version) && has("LibTorch 2.") && has(kd::detail::join(info.features)));
}

}  // namespace test
