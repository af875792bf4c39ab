#include <kindling/apps/trainer/predictor.hpp>

#include "support/archives.hpp"
#include "support/exported.hpp"
#include "support/files.hpp"
#include "support/tokenizers.hpp"

namespace test {
namespace {

std::string repeated(const std::string& text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

std::string review(int row) { return repeated(row % 2 == 0 ? "good, " : "bad, ", 1 + row % 11) + "film"; }

struct Reviews : TemporaryFolder {
  explicit Reviews(const std::string& model = "classifier") {
    write("tokenizer.json", word_piece_json);
    write("tokenizer_config.json", R"({"pad_token": "[PAD]"})");
    write("a.csv",
          csv_of("text,mood", 120, [](int i) { return '"' + review(i) + (i % 2 == 0 ? "\",up" : "\",down"); }));
    write_exported_config(*this, model,
                          R"({"type": "text", "path": "a.csv", "target": "mood", "tokenizer": ".", "id": "key"})");
  }
};

struct Book : TemporaryFolder {
  Book() {
    write("tokenizer.json", word_piece_json);
    write("a.txt", repeated("a b c\n", 200));
    write_exported_config(*this, "language_model",
                          R"({"type": "text", "path": "a.txt", "tokenizer": "tokenizer.json", "max_length": 20})");
  }
};

// The first cell of each row after the header.
Strings first_cells(const Result& result) {
  INFO(result.err);
  REQUIRE(result.status == 0);
  Strings cells;
  std::istringstream lines(result.out.substr(result.out.find('\n') + 1));
  for (std::string line; std::getline(lines, line);) cells.push_back(line.substr(0, line.find(',')));
  return cells;
}

}  // namespace

TEST_CASE("a text classifier learns, and predicts raw text in its order", "[trainer]") {
  const Reviews folder;
  const Result result = kindling_in(folder, {"train", "c.json", "--out", "run", "--check-sync"});
  const auto summary = json_of(result);
  CHECK_THAT(result.err, !has("warning"));
  CHECK(summary["metrics"]["val/accuracy"] == 1);
  CHECK(summary["rows"]["val"] == 24);
  CHECK(summary["syncs"]["unexpected"] == 0);
  std::filesystem::remove(folder / "tokenizer.json");
  CHECK(json_of(kindling_in(folder, {"eval", "run", "a.csv"}))["accuracy"] == 1);

  folder.write("new.txt", review(21) + "\r\nGOOD\r\n" + repeated("good ", 500) + "\r\nbad");
  CHECK(first_cells(kindling_in(folder, {"predict", "run", "new.txt"})) == Strings{"down", "up", "up", "down"});
  folder.write("new.jsonl", "{\"text\": \"bad\", \"key\": 7}\n\n{\"text\": \"good\"}\n");
  CHECK_THAT(kindling_in(folder, {"predict", "run", "new.jsonl"}).out,
             has("key,prediction,probability_down,probability_up\n7,down,") && has("\n,up,"));
  CHECK(kd::trainer::Predictor(folder / "run").predict_records({{{"text", "good film"}}}).labels == Strings{"up"});
}

TEST_CASE("a stored run on text predicts and evaluates", "[trainer]") {
  const TemporaryFolder folder;
  const std::string run = KINDLING_FIXTURES "/exported/text_run";
  folder.write("new.csv", "text,label\nbad film,down\ngood film,up\n");
  CHECK(first_cells(kindling_in(folder, {"predict", run, "new.csv"})) == Strings{"down", "up"});
  CHECK(json_of(kindling_in(folder, {"eval", run, "new.csv"}))["accuracy"] == 1);
}

TEST_CASE("the same texts give the same weights as CSV and as JSON Lines, however they are saved", "[trainer]") {
  const Reviews folder;
  json_of(run_config(folder, "train"));
  std::string lines = "\xef\xbb\xbf{\"text\": \"left out\", \"mood\": null}\r\n";
  for (int i = 0; i < 120; ++i)
    lines += nlohmann::json{{"text", review(i)}, {"mood", i % 2 == 0 ? "up" : "down"}}.dump() + "\r\n";
  folder.write("a.jsonl.gz", gzipped(lines));
  const Result result = kindling_in(folder, {"train", "c.json", "--out", "other", "--set", "data.path=a.jsonl.gz"});
  CHECK_THAT(result.err, has("left out 1 row with no label"));
  CHECK((read_file(folder / "run/model.safetensors") == read_file(folder / "other/model.safetensors")));
}

TEST_CASE("a run on text resumes within an epoch, bit for bit", "[trainer]") {
  const Reviews folder;
  json_of(kindling_in(folder, {"train", "c.json", "--out", "whole"}));
  json_of(run_config(folder, "train", {R"(handlers=[{"type": "checkpoint", "every": 17, "keep": 100}])"}));
  const auto checkpoints = kd::checkpoints_in(folder / "run/checkpoints");
  for (const auto& path : checkpoints) {
    if (path.filename() > "step-000000017.safetensors") std::filesystem::remove(path);
  }
  for (const char* file : {"model.safetensors", "summary.json"}) std::filesystem::remove(folder / "run" / file);
  CHECK_THAT(run_config(folder, "resume").err, has("after iteration 17"));
  CHECK((read_file(folder / "run/model.safetensors") == read_file(folder / "whole/model.safetensors")));
}

TEST_CASE("a score on text does not depend on the batching, even if the model ignores the mask", "[trainer]") {
  const std::string model = GENERATE("classifier", "unmasked");
  const Reviews folder(model);
  const Result result = run_config(folder, "train", {"train.epochs=1"});
  CHECK((result.err.find("depends on the padding") != std::string::npos) == (model == "unmasked"));
  const double loss = json_of(result)["metrics"]["val/loss"];
  for (const int size : {1, 7, 100}) {
    auto config = read_json(folder / "run/config.json");
    config["train"]["eval_batch_size"] = size;
    folder.write("run/config.json", config.dump());
    CHECK(json_of(kindling_in(folder, {"eval", "run"}))["loss"].get<double>() == Approx(loss).epsilon(1e-5));
  }
}

TEST_CASE("text is padded with a token that is named, and with a guess only where that changes nothing", "[trainer]") {
  const Reviews folder("unmasked");
  const auto padding_with = [&](Strings settings) {
    std::filesystem::remove_all(folder / "run");
    settings.emplace_back("train.iterations=1");
    json_of(run_config(folder, "train", settings));
    return read_json(folder / "run/preprocessing.json")["fitted"].value("padding", -1);
  };
  folder.write("tokenizer_config.json", R"({"pad_token": {"content": "very"}})");
  CHECK(padding_with({}) == 15);
  Records records = read_records(KINDLING_FIXTURES "/exported/unmasked.pt2");
  records["extra/kindling.json"] = R"({"pad_token_id": 8})";
  folder.write("noted.pt2", zipped(records));
  CHECK(padding_with({"model.path=noted.pt2"}) == 8);

  folder.write("tokenizer_config.json", R"({"pad_token": null})");
  CHECK_THAT(refusal_of(run_config(folder, "check")), has("set data.pad_token"));
  CHECK_THAT(refusal_of(run_config(folder, "check", {"data.pad_token=none"})),
             has("not in the tokenizer's vocabulary"));
  CHECK(padding_with({"data.pad_token=film"}) == 6);
  CHECK(padding_with({"model.path=" KINDLING_FIXTURES "/exported/classifier.pt2"}) == -1);
}

// Today's defaults would widen its weights, pad with another token, and put its tied weight into the group.
TEST_CASE("a run of release 0.2.0 on a bfloat16 model evaluates, predicts and resumes as it did there", "[trainer]") {
  const TemporaryFolder folder;
  std::filesystem::copy(KINDLING_FIXTURES "/release_0_2_0/bfloat16", folder.path,
                        std::filesystem::copy_options::recursive);
  // Another CPU may round bfloat16 otherwise.
  CHECK(json_of(kindling_in(folder, {"eval", "run"}))["loss"].get<double>() ==
        Approx(read_json(folder / "expected/eval.json")["loss"].get<double>()).margin(5e-3));
  const auto first_probability = [](const std::string& csv) { return std::stod(csv.substr(csv.find("\nup,") + 4)); };
  CHECK(first_probability(kindling_in(folder, {"predict", "run", "new.txt"}).out) ==
        Approx(first_probability(read_file(folder / "expected/predictions.csv"))).margin(5e-3));

  for (const char* epochs : {"train.epochs=3", "train.epochs=4"})
    json_of(kindling_in(folder, {"train", "run/config.json", "--resume", "--set", epochs}));
  const auto weights = kd::read_safetensors(folder / "run/model.safetensors").tensors;
  for (const auto& [name, tensor] : kd::read_safetensors(folder / "expected/resumed.safetensors").tensors) {
    REQUIRE(weights[name].scalar_type() == at::kBFloat16);
    CHECK(weights[name].allclose(tensor, 2e-2, 1e-2));
  }
}

TEST_CASE("a language model learns the next token, by its own loss or by ours, on one rank or two", "[trainer]") {
  const Book folder;
  const Result result = run_config(folder, "train");
  CHECK_THAT(result.err, has("480 training tokens") && has("the model's own loss") && !has("warning"));
  const auto metrics = json_of(result)["metrics"];
  CHECK(metrics["val/accuracy"] == 1);
  CHECK(metrics["val/perplexity"].get<double>() == Approx(std::exp(metrics["val/loss"].get<double>())).epsilon(1e-5));
  for (const auto& [option, value] : {std::pair{"--set", "loss=cross_entropy"}, std::pair{"--nproc", "2"}}) {
    const auto other = json_of(kindling_in(folder, {"train", "c.json", "--out", value, option, value}));
    CHECK(other["metrics"]["val/loss"].get<double>() == Approx(metrics["val/loss"].get<double>()).epsilon(1e-3));
  }
  folder.write("new.txt", repeated("a b c ", 30) + "a b\na\nb c\n");
  CHECK(first_cells(kindling_in(folder, {"predict", "run", "new.txt"})) == Strings{"c", "b", "a"});
  CHECK(json_of(kindling_in(folder, {"eval", "run", "a.txt"}))["accuracy"] == 1);
}

TEST_CASE("text is read as tables are", "[trainer]") {
  const Reviews folder;
  const auto plan = [&](const Strings& labels, Strings settings = {}) {
    std::string rows;
    for (size_t i = 0; i < 60; ++i)
      rows += (i == 7 ? "\"good" : (i == 40 ? "bad\"" : "film")) + ('\t' + labels[i % labels.size()]) + '\n';
    folder.write("a.tsv", rows);
    settings.insert(settings.end(), {"data.path=a.tsv", R"(data.columns=["text", "mood"])", "data.validation=0"});
    const Result result = run_config(folder, "check", settings);
    return result.out + result.err;
  };
  CHECK_THAT(plan({"True", "false", "TRUE"}), has("60 training") && has("the labels are false, True"));
  CHECK_THAT(plan({"up", "down", "Up"}), has("a.tsv: line 3") && has("label_case"));
  CHECK_THAT(plan({"up", "down", "Up"}, {"data.label_case=fold"}), has("the labels are down, up"));
  CHECK_THAT(plan({"so\u00a0so", "good", "so so"}), has("the labels are good, so so"));
  CHECK_THAT(plan({"EU", "NA"}), has("a.tsv: line 2") && has("\"missing\""));
  CHECK_THAT(plan({"EU", "NA"}, {"data.missing=[]"}), has("the labels are EU, NA"));
  CHECK_THAT(plan({"0", "NA", "1"}), has("40 training"));
  CHECK_THAT(plan({"s\xfc\xdf", "sauer"}), has("a.tsv: line 1 is not valid UTF-8"));
  CHECK_THAT(plan({"s\xfc\xdf", "sauer"}, {"data.encoding=windows-1252"}), has("süß"));
  folder.write("a.csv", "text,mood\n,up\n,down\n");
  CHECK_THAT(refusal_of(run_config(folder, "check", {"data.id=[]"})), has(R"(the column "text" has no text)"));
}

TEST_CASE("text that does not fit its model is refused before the first step", "[trainer]") {
  const Reviews folder;
  const auto refusal = [&](const Strings& settings) { return refusal_of(run_config(folder, "check", settings)); };
  folder.write("three.csv", "text,mood\n" + repeated("a,10\nb,9\nc,1.0\n", 9));
  CHECK_THAT(refusal({"data.path=three.csv"}), has("returns shape [2]") && has("3 classes (1, 9, 10)"));
  CHECK_THAT(refusal({R"(data.validation={"path": "three.csv"})"}), has("three.csv: line 2: the label \"10\""));
  CHECK_THAT(refusal({"data.target=null"}), has("set data.target"));
  CHECK_THAT(refusal({"data.text=txt"}), has("no column \"txt\""));
  CHECK_THAT(refusal({"data.max_length=2"}), has("at least 3"));
  CHECK_THAT(refusal({"data.tokenizer=a.csv"}), has("a.csv: it is not a tokenizer.json"));
  CHECK_THAT(refusal({"loss=model"}), has("returns none"));
  folder.write("list.json", "[\n{\"text\": \"a\", \"mood\": 1}\n]");
  CHECK_THAT(refusal({"data.path=list.json"}), has("line 1 is not a JSON object"));

  nlohmann::json larger = nlohmann::json::parse(word_piece_json);
  larger["model"]["vocab"]["rare"] = 16;
  folder.write("tokenizer.json", larger.dump());
  folder.write("a.csv", read_file(folder / "a.csv") + "rare,up\n");
  CHECK_THAT(refusal({"data.validation=0"}), has("in embedding failed"));
}

TEST_CASE("shards of JSON Lines give the weights of the joined file, and an error names the shard", "[trainer]") {
  const Reviews folder;
  std::string joined;
  for (const std::string mood : {"down", "up"}) {
    std::string shard;
    for (int i = mood == "up" ? 0 : 1; i < 120; i += 2) {
      shard += nlohmann::json{{"text", review(i)}}.dump() + '\n';
      joined += nlohmann::json{{"text", review(i)}, {"mood", mood}}.dump() + '\n';
    }
    std::filesystem::create_directories(folder / ("d/mood=" + mood));
    folder.write("d/mood=" + mood + "/part.jsonl", shard);
  }
  folder.write("all.jsonl", joined);
  for (const std::string path : {"d", "all.jsonl"})
    REQUIRE(kindling_in(folder, {"train", "c.json", "--out", "of-" + path, "--set", "data.path=" + path}).status == 0);
  CHECK(read_file(folder / "of-d/model.safetensors") == read_file(folder / "of-all.jsonl/model.safetensors"));
  CHECK(kindling_in(folder, {"predict", "of-d", "d"}).out == kindling_in(folder, {"predict", "of-d", "all.jsonl"}).out);

  folder.write("d/mood=up/z.jsonl", R"({"text": "good"})"
                                    "\n"
                                    R"({"text": "bad", "mood": "odd"})");
  CHECK_THAT(kindling_in(folder, {"eval", "of-d", "d"}).err, has(R"(d: mood=up/z.jsonl, line 2: the label "odd")"));
}

}  // namespace test
