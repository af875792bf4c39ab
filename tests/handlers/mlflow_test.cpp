#include <future>

#include <nlohmann/json.hpp>

#include <kindling/handlers/detail/mlflow_input.hpp>

#include "support/loopback_server.hpp"

namespace test {
namespace {

/// Keeps what it accepts. `fault` gives an HTTP status to refuse a request with, or 0.
struct MockMlflow {
  explicit MockMlflow(std::function<int(const std::string&)> given = {}) : fault(std::move(given)) {}

  std::string answer(const std::string& request) {
    if (const int status = fault ? fault(request) : 0) return LoopbackServer::reply_with(status, request);
    const std::scoped_lock lock(mutex);
    const auto body = nlohmann::json::parse(request.substr(request.find("\r\n\r\n")), nullptr, false);
    heads += request.substr(0, request.find("\r\n\r\n"));
    created += request.find("runs/create") != std::string::npos ? 1 : 0;
    if (body.contains("status")) statuses.push_back(body["status"].get<std::string>());
    if (body.contains("metrics")) {
      largest_batch = std::max(largest_batch, body["metrics"].size());
      for (const auto& point : body["metrics"]) values.push_back(point["value"].dump());
    }
    const std::string run = R"({"info": {"run_id": "r1"}})";
    return LoopbackServer::ok(c10::str(R"({"experiment": {"experiment_id": "1"}, "run": )", run, R"(, "runs": [)",
                                       created > 0 ? run : "", "]}"));
  }

  std::function<int(const std::string&)> fault;
  std::mutex mutex;
  std::string heads;
  int created = 0;
  Strings statuses;
  Strings values;
  size_t largest_batch = 0;
  LoopbackServer server{[this](const std::string& request) { return answer(request); }};
};

/// Logs `value` at each step.
struct TrackedRun {
  explicit TrackedRun(const std::string& uri, const at::Tensor& value = at::ones({}), int timeout_ms = 60'000)
      : engine([value] { return value; }) {
    engine.attach(kd::MlflowLogger({.uri = uri, .timeout = std::chrono::milliseconds(timeout_ms)},
                                   {.when = kd::iteration_completed, .outputs = {"value"}}));
  }
  kd::Engine engine;
};

}  // namespace

TEST_CASE("MLflow gets batches within its limit, and numbers that are not finite as text", "[handlers]") {
  MockMlflow mock;
  TrackedRun(mock.server.url, floats({NAN, INFINITY, -INFINITY, 0.5}).repeat({200})).engine.run({.iterations = 3});
  REQUIRE(mock.values.size() == 2400);
  CHECK(Strings(mock.values.begin(), mock.values.begin() + 4) ==
        Strings{"\"NaN\"", "\"Infinity\"", "\"-Infinity\"", "0.5"});
  CHECK(mock.largest_batch <= 1000);
  CHECK(mock.statuses == Strings{"FINISHED"});
}

TEST_CASE("an MLflow server that comes back gets everything, for one warning", "[handlers]") {
  const CapturedWarnings warnings;
  MockMlflow mock([status = GENERATE(503, 429, 403), left = 3](const std::string& request) mutable {
    return request.find("metrics") != std::string::npos && left-- > 0 ? status : 0;
  });
  TrackedRun(mock.server.url).engine.run({.iterations = 5});
  CHECK(mock.values.size() == 5);
  CHECK(std::ranges::count(warnings.text, '\n') == 1);
}

TEST_CASE("training and saving go on while MLflow hangs, and the oldest values make room", "[handlers]") {
  const CapturedWarnings warnings;
  std::promise<void> trained;
  MockMlflow mock([done = trained.get_future().share()](const std::string& /*request*/) {
    done.wait();
    return 0;
  });
  kd::StateDict saved;
  {
    TrackedRun first(mock.server.url, at::ones({1000}));
    first.engine.on(kd::epoch_completed, [&](kd::Engine& e) {
      saved = e.save();
      trained.set_value();
    });
    first.engine.run({.iterations = 101});
  }
  CHECK_THAT(warnings.text, has("did not get 1000 values"));
  CHECK(mock.values.size() == 100'000);

  // No run id had come when the state was saved.
  TrackedRun again(mock.server.url);
  again.engine.load(saved);
  again.engine.run({.iterations = 102});
  CHECK(mock.created == 1);
  CHECK(mock.statuses == Strings{"FINISHED", "RUNNING", "FINISHED"});
}

TEST_CASE("a refusing MLflow costs a note of what was lost", "[handlers]") {
  const CapturedWarnings warnings;
  const MockMlflow mock([status = GENERATE(400, 401)](const std::string& request) {
    return request.find("metrics") != std::string::npos ? status : 0;
  });
  const std::string uri = "http://ann:secret@" + mock.server.url.substr(7);
  CHECK(TrackedRun(uri, at::ones({}), 300).engine.run({.iterations = 5}).status == kd::Status::completed);
  CHECK_THAT(warnings.text, has("did not get 5 values") && !has("secret") && !has("Basic"));
}

TEST_CASE("credentials reach MLflow from the uri or the environment", "[handlers]") {
  MockMlflow mock;
  TrackedRun("http://ann:p%40ss@" + mock.server.url.substr(7)).engine.run({.iterations = 1});
  CHECK_THAT(mock.heads, has("Authorization: Basic YW5uOnBAc3M="));
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment now.
  setenv("MLFLOW_TRACKING_TOKEN", "t0ken", 1);
  TrackedRun run(mock.server.url);
  unsetenv("MLFLOW_TRACKING_TOKEN");
  unsetenv("MLFLOW_TRACKING_URI");
  // NOLINTEND(concurrency-mt-unsafe)
  run.engine.run({.iterations = 1});
  CHECK_THAT(mock.heads, has("Authorization: Bearer t0ken"));
  CHECK_THROWS_WITH(kd::MlflowLogger(kd::MlflowOptions()), has("MLFLOW_TRACKING_URI"));
}

TEST_CASE("a bad MLflow uri is refused without being quoted", "[handlers]") {
  const std::string uri = GENERATE("postgresql://ann:secret@127.0.0.1/db", "http://ann:secret/1@127.0.0.1", "http://");
  CHECK_THROWS_AS(kd::MlflowLogger({.uri = uri}), kd::InputError);
  CHECK_THROWS_WITH(kd::MlflowLogger({.uri = uri}), has("uri") && !has("secret"));
}

TEST_CASE("keys and values are made fit for MLflow", "[handlers]") {
  using kd::detail::mlflow_key;
  CHECK(mlflow_key("val/recall@10") == "val/recall_at_10");
  CHECK(mlflow_key("/a/./b/") == "_2Fa/_2E/b_2F");
  CHECK(mlflow_key(std::string(300, 'a')).size() == 250);
  CHECK(mlflow_key(std::string(300, 'a')) != mlflow_key(std::string(301, 'a')));
  CHECK(kd::detail::mlflow_value("aé", 2) == "a");
  CHECK(kd::detail::mlflow_value("at http://ann:secret@127.0.0.1/a@b", 99) == "at http://127.0.0.1/a@b");
}

TEST_CASE("each request to MLflow names the workspace", "[handlers]") {
  std::atomic<int> without = 0;
  MockMlflow mock([&](const std::string& request) {
    without += request.find("\r\nX-MLFLOW-WORKSPACE: team-a\r\n") == std::string::npos ? 1 : 0;
    return 0;
  });
  setenv("MLFLOW_WORKSPACE", "team-a", 1);  // NOLINT(concurrency-mt-unsafe): the server's thread does not read it.
  TrackedRun run(mock.server.url);
  unsetenv("MLFLOW_WORKSPACE");  // NOLINT(concurrency-mt-unsafe)
  run.engine.run({.iterations = 1});
  CHECK(mock.values.size() == 1);
  CHECK(without == 0);
}

}  // namespace test
