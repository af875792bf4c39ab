// tests/python/test_sweep.py recomputes the scores with scikit-learn.
#include <random>
#include <set>
#include <thread>

#include "support/command.hpp"

namespace test {
namespace {

using nlohmann::json;
using CsvRows = std::vector<Strings>;

// For files with no quoted cells. The header is left out.
CsvRows rows_in(const std::filesystem::path& path) {
  CsvRows rows;
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream cells(line + ',');
    rows.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) rows.back().push_back(cell);
  }
  rows.erase(rows.begin());
  return rows;
}

std::string sweep_row(int i) { return c10::str(i, ',', i % 17, ',', i * 7 % 11, ',', i % 17 * 2 + i * 7 % 11); }

struct SweepFolder : TemporaryFolder {
  SweepFolder() {
    write("a.csv", csv_of("row,a,b,y", 120, sweep_row));
    write("c.json", R"({"device": "cpu", "model": {"type": "mlp", "hidden": [8]}, "train": {"epochs": 4},
      "data": {"type": "csv", "path": "a.csv", "target": "y", "id": "row"},
      "sweep": {"metric": "val/mae", "folds": 3, "parameters": {"optimizer.lr": [0.001, 0.1, 0.01]}}})");
  }

  [[nodiscard]] Result attempt(const std::string& out, const Strings& settings = {}, Strings flags = {}) const {
    flags.insert(flags.begin(), {"sweep", "c.json", "--out", out});
    for (const std::string& setting : settings) flags.insert(flags.end(), {"--set", setting});
    return kindling_in(*this, flags);
  }

  // NOLINTNEXTLINE(modernize-use-nodiscard): some tests want only the folder.
  json sweep(const std::string& out, const Strings& settings = {}, const Strings& flags = {}) const {
    const Result result = attempt(out, settings, flags);
    INFO(result.err);
    REQUIRE(result.status == 0);
    return json::parse(result.out);
  }

  [[nodiscard]] std::string results(const std::string& out) const {
    return read_file(path / out / "trials.csv") + read_file(path / out / "out_of_fold.csv") +
           read_file(path / out / "best/model.safetensors");
  }
};

}  // namespace

TEST_CASE("a sweep's score is that of its out-of-fold predictions, and its best run predicts", "[sweep]") {
  const SweepFolder folder;
  folder.write("a.csv", csv_of("row,a,b,y", 120, [](int i) { return i == 5 ? "5,1,1," : sweep_row(i); }));
  const json result = folder.sweep("s", {"data.test=0.1"});
  CHECK(result["best"]["parameters"] == json{{"optimizer.lr", 0.1}});
  CHECK(result["best"]["metrics"].contains("test/mae"));

  const CsvRows rows = rows_in(folder / "s/out_of_fold.csv");
  REQUIRE(rows.size() == 120);
  CHECK(rows[5] == Strings{"5", "", ""});
  std::map<std::string, std::pair<double, int>> by_fold;
  for (int i = 0; i < 120; ++i) {
    REQUIRE(rows[i][0] == std::to_string(i));
    REQUIRE(rows[i][1].empty() == rows[i][2].empty());
    if (rows[i][1].empty()) continue;
    for (const std::string& key : {rows[i][1], std::string("all")}) {
      by_fold[key].first += std::abs(std::stod(rows[i][2]) - (i % 17 * 2 + i * 7 % 11));
      ++by_fold[key].second;
    }
  }
  const auto error_in = [&](const std::string& key) {
    return Approx(by_fold[key].first / by_fold[key].second).margin(1e-5);
  };
  CHECK(by_fold["all"].second == 119 - 12);
  CHECK(result["best"]["score"].get<double>() == error_in("all"));
  for (int fold = 0; fold < 3; ++fold)
    CHECK(result["best"]["fold_scores"][fold].get<double>() == error_in(std::to_string(fold + 1)));

  CHECK(read_json(folder / "s/best/summary.json")["rows"] == json{{"train", 107}, {"val", 0}, {"test", 12}});
  const Result predicted = kindling_in(folder, {"predict", "s/best", "a.csv"});
  CHECK_THAT(predicted.out, has("row,prediction\n0,"));
  CHECK(kindling_in(folder, {"predict", "s", "a.csv"}).out == predicted.out);
  CHECK_THAT(read_file(folder / "s/report.html"), has("<svg") && has("optimizer.lr") && has("test/mae"));
}

TEST_CASE("a sweep says so if its out-of-fold predictions lose their ids", "[sweep]") {
  const SweepFolder folder;
  CHECK_THAT(folder.attempt("clean").err, !has("no id columns"));
  folder.write("a.csv", csv_of("row,a,b,y", 120, [](int i) { return i == 5 ? "5,oops,1," : sweep_row(i); }));
  const Result result = folder.attempt("s");
  CHECK(result.status == 0);
  CHECK_THAT(result.err, has("out_of_fold.csv has no id columns"));
  CHECK(rows_in(folder / "s/out_of_fold.csv").size() == 120);
}

TEST_CASE("a fold's predictions owe nothing to its own targets, to other held-out rows, or to the test rows",
          "[sweep]") {
  const SweepFolder folder;
  const Strings settings{"data.test=0.2", "sweep.parameters={}", "train.select=val/loss", "optimizer.lr=0.3"};
  folder.sweep("before", settings);
  const CsvRows before = rows_in(folder / "before/out_of_fold.csv");
  const auto odd_one = std::ranges::find(before, "1", [](const Strings& row) { return row[1]; }) - before.begin();
  folder.write("a.csv", csv_of("row,a,b,y", 120, [&](int i) {
                 if (before[i][1].empty() || i == odd_one) return c10::str(i, ",900,-50,", i * 1000);
                 return before[i][1] == "1" ? sweep_row(i) + "00" : sweep_row(i);
               }));
  folder.sweep("after", settings);
  const CsvRows after = rows_in(folder / "after/out_of_fold.csv");
  for (int i = 0; i < 120; ++i) {
    if (before[i][1] == "1" && i != odd_one) CHECK(after[i] == before[i]);
  }
}

TEST_CASE("a sweep's results depend on neither its workers, nor its shards, nor data.validation", "[sweep]") {
  const SweepFolder folder;
  const Strings settings{R"(sweep.parameters.optimizer.lr={"min": 0.001, "max": 0.1, "scale": "log"})",
                         R"(sweep.parameters.train.batch_size={"min": 8, "max": 20})", "sweep.trials=7",
                         "sweep.halving=2"};
  const json alone = folder.sweep("one", settings, {"--nproc", "1"});
  folder.sweep("three", settings, {"--nproc", "3", "--set", "data.validation=0.5"});
  CHECK(folder.results("three") == folder.results("one"));
  CHECK(folder.sweep("shared", settings, {"--shard", "2/2"}) ==
        json{{"status", "waiting"}, {"trials", 7}, {"finished", 3}, {"folder", "shared"}});
  CHECK(folder.sweep("shared", settings, {"--shard", "1/2"})["best"]["score"] == alone["best"]["score"]);
  CHECK(folder.results("shared") == folder.results("one"));

  // 7 trials have 1 epoch, 4 of them 2, and 2 of those all 4.
  std::multiset<std::string> ends;
  for (const Strings& row : rows_in(folder / "one/trials.csv")) {
    CHECK((std::stod(row[3]) >= 0.001 && std::stod(row[3]) <= 0.1));
    CHECK((std::to_string(std::stoi(row[4])) == row[4] && std::stoi(row[4]) >= 8 && std::stoi(row[4]) <= 20));
    ends.insert(row[1] + row[5]);
  }
  CHECK(ends == std::multiset<std::string>{"stopped1", "stopped1", "stopped1", "stopped2", "stopped2", "completed3",
                                           "completed3"});
}

TEST_CASE("without folds, a trial is scored on the validation data, as its run then is", "[sweep]") {
  const SweepFolder folder;
  const json result =
      folder.sweep("s", {"sweep.folds=null", "sweep.metric=val/r2", "sweep.parameters.optimizer.lr=[0.001,1e30,0.1]"});
  CHECK(result["best"]["trial"] == 3);
  CHECK(result["failed"] == 1);
  CHECK(result["best"]["score"] == read_json(folder / "s/best/summary.json")["metrics"]["val/r2"]);
  CHECK_THAT(read_file(folder / "s/trials.csv"), has("\n2,diverged,,1e+30,"));
  CHECK_FALSE(std::filesystem::exists(folder / "s/out_of_fold.csv"));

  const Result hopeless = folder.attempt("none", {"sweep.parameters.optimizer.lr=[1e30]"});
  CHECK(hopeless.status == 1);
  CHECK_THAT(hopeless.err, has("no trial has a score; none/trials.csv"));
}

TEST_CASE("a parameter within another one counts, whichever is written first", "[sweep]") {
  const SweepFolder folder;
  const json result = folder.sweep("s", {R"(sweep.parameters.optimizer=["adam","sgd"])"});
  const json trained = read_json(folder / "s/best/config.json")["optimizer"];
  CHECK(result["best"]["parameters"] == json{{"optimizer.lr", trained["lr"]}, {"optimizer", trained["type"]}});
  CHECK(trained["lr"] == 0.1);
}

TEST_CASE("a trial that takes its worker down is recorded, and the others go on", "[sweep]") {
  const SweepFolder folder;
  // The limit on processor time ends each worker that takes up the endless trial.
  const Result result =
      shell_in(folder,
               "ulimit -c 0; ulimit -t 3; \"$0\" sweep c.json --out s --nproc 1 --set sweep.folds=null "
               "--set 'sweep.parameters={\"train.epochs\": [1e9, 2]}'");
  INFO(result.err);
  REQUIRE(result.status == 0);
  CHECK(json::parse(result.out)["best"]["trial"] == 2);
  CHECK_THAT(read_file(folder / "s/trials.csv"), has("\n1,crashed,") && has("its worker was killed by signal"));
}

TEST_CASE("a sweep that is killed at random and resumed ends as an unbroken one, and repeats no trial", "[sweep]") {
  const SweepFolder folder;
  const Strings settings{"sweep.parameters.seed=[0,1,2,3]", "train.epochs=200", "sweep.halving=3"};
  folder.sweep("whole", settings);
  Strings arguments{"sweep", "c.json", "--out", "s", "--resume"};
  for (const std::string& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
  const auto count_files = [&] {
    std::error_code absent;
    return std::ranges::distance(std::filesystem::directory_iterator(folder / "s/trials", absent));
  };
  std::mt19937 draw(0);  // NOLINT(bugprone-random-generator-seed)
  std::map<std::filesystem::path, std::filesystem::file_time_type> records;
  for (int kill = 0; kill < 5; ++kill) {
    const auto wanted = count_files() + 1 + static_cast<int64_t>(draw() % 4);
    Command command(folder.path, arguments);
    while (command.is_running() && count_files() < wanted) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    command.signal(kill % 2 == 0 ? SIGKILL : SIGTERM);
    command.wait();
    for (const auto& entry : std::filesystem::directory_iterator(folder / "s/trials")) {
      if (entry.path().extension() == ".json") records.emplace(entry.path(), entry.last_write_time());
    }
  }
  folder.sweep("s", settings, {"--resume"});
  CHECK(folder.results("s") == folder.results("whole"));
  REQUIRE_FALSE(records.empty());
  for (const auto& [path, written] : records) CHECK((std::filesystem::last_write_time(path) == written));
  CHECK(count_files() == 12 + 4 + 2 + 1);  // The last is the note of the best trial.
}

TEST_CASE("a sweep is resumed only if it is asked to, and only with its own config and data", "[sweep]") {
  const SweepFolder folder;
  const json first = folder.sweep("s");
  const std::string results = folder.results("s");
  CHECK(folder.sweep("s", {}, {"--resume"}) == first);
  CHECK_THAT(folder.attempt("s").err, has("already holds a sweep"));
  CHECK_THAT(folder.attempt("s/best", {}, {"--resume"}).err, has("has files that a sweep would replace"));
  CHECK_THAT(folder.attempt("s", {"train.clip_norm=1"}, {"--resume"}).err, has("train.clip_norm has changed"));
  CHECK_THAT(folder.attempt("s", {"sweep.parameters.optimizer.lr=[0.001]"}, {"--resume"}).err,
             has("it has other trials"));
  CHECK(kindling_in(folder, {"train", "c.json", "--out", "s", "--resume"}).status == 2);
  folder.write("a.csv", csv_of("row,a,b,y", 121, sweep_row));
  CHECK_THAT(folder.attempt("s", {}, {"--resume"}).err, has("a.csv has changed"));
  CHECK(folder.results("s") == results);
}

TEST_CASE("a mistake in any trial is refused before the first one starts", "[sweep]") {
  const auto [setting, words] = GENERATE(table<std::string, std::string>({
      {"sweep.parameters.optimizer.lr=[0.1,-1]", "trial 2 (optimizer.lr=-1): "},
      {"sweep.parameters.optimizer.lrr=[0.1]", "did you mean \"lr\"?"},
      {R"(sweep.parameters.data.ignore=["a","c"])", "trial 2 (optimizer.lr=0.001, data.ignore=c): "},
      {"sweep.parameters.optimizer.lr=0.1", "expected a list of values, or a range"},
      {"sweep.parameters.optimizer.lr=[]", "expected a list of values"},
      {"sweep.parameters.optimizer.lr=[1,1]", "the value 1 is repeated"},
      {R"(sweep.parameters.optimizer.lr={"min":1,"max":2})", "a range needs sweep.trials"},
      {R"(sweep.parameters.optimizer.lr={"min":0,"max":2,"scale":"log"})", "must begin above 0"},
      {R"(sweep.parameters.optimizer.lr={"low":1,"max":2})", "a range has no key \"low\""},
      {"sweep.parameters.data.test=[0.1,0.2]", "decides which rows are the test rows"},
      {"sweep.metric=val/mea", "the choices are val/"},
      {"sweep.folds=1", "at least 2"},
      {"data.test=0.99", "3 folds need at least 3 rows"},
      {"optimizer.lr=0.1", "the sweep varies this key"},
  }));
  const SweepFolder folder;
  const Result result = folder.attempt("s", {setting});
  CHECK(result.status == 2);
  CHECK_THAT(result.err, has(words));
  CHECK_FALSE(std::filesystem::exists(folder / "s"));
}

TEST_CASE("compare shows the scores and only the settings that differ", "[sweep]") {
  const SweepFolder folder;
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "<a>"}).status == 0);
  REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "b", "--set", "optimizer=sgd", "--set", "train.clip_norm=2"})
              .status == 0);
  const Result result = kindling_in(folder, {"compare", "<a>", "b", "--out", "page.html"});
  CHECK_THAT(result.out, has("val/mae") && has("optimizer.type") && has("train.clip_norm\n") &&
                             has("adam            -\n") && has("sgd             2.0\n") && !has("train.epochs") &&
                             !has("betas"));
  CHECK_THAT(read_file(folder / "page.html"), has("<h3>val/mae</h3>") && has("&lt;a&gt;") && !has("<a>"));
  CHECK_THAT(kindling_in(folder, {"compare", "b", "c"}).err, has("c is not a run's folder"));
  CHECK_THAT(kindling_in(folder, {"compare", "b", "--out", "b/config.json"}).err, has("must end in .html"));
}

}  // namespace test
