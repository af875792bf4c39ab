#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/apps/trainer/registry.hpp>

#include "support/command.hpp"

namespace test {
namespace {

namespace kt = kd::trainer;

kt::Data csv_data(const TemporaryFolder& folder, const std::string& keys, const kt::DataRequest& request = {}) {
  const kt::detail::Document document(folder.write("c.json", R"({"path": "t.csv", )" + keys + '}'));
  kt::DataFactory factory;
  kt::detail::read_root(document, [&](kt::Section& section) { factory = kt::Registry().data.read("csv", section); });
  return factory(request);
}

}  // namespace

TEST_CASE("the csv source says what its targets mean, and its saved reader encodes alike", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("t.csv", "k:x:y\na:1:10\nb:5:30\nc:1:10\nd:5:30\n");
  const auto other = folder.write("v.csv", "y,k,x\n50,01,7\n,02,3\n");
  const kt::Data data =
      csv_data(folder, R"("target": "y", "id": "k", "delimiter": ":", "validation": {"path": "v.csv"})");
  CHECK(data.kind == kt::TaskKind::regression);
  CHECK(data.targets.names == Strings{"y"});
  CHECK(data.targets.offsets == Numbers{20});
  CHECK(data.targets.scales == Numbers{10});
  CHECK_THAT(data.notes.at(0), has(R"("loss": "cross_entropy")"));
  CHECK(numbers_in(data.validation.table.value_or(kt::Table()).rows["target"].values) == Numbers{3});
  CHECK(!data.test.table);

  const auto reader = kt::Registry().readers.at(data.reader->type())(data.reader->save());
  CHECK(reader->id_names({folder / "t.csv"}) == Strings{"k"});
  std::vector<kt::InputChunk> chunks;
  reader->read({other}, [&](const kt::InputChunk& chunk) { chunks.push_back(chunk); });
  CHECK(numbers_in(chunks.at(0).rows["input"].values) == Numbers{2, 0});
  CHECK(chunks.at(0).ids.at(0) == Strings{"01", "02"});
}

TEST_CASE("the csv source follows the loss and the model", "[trainer]") {
  const TemporaryFolder folder;
  folder.write("t.csv", "u,i,y\na,p,4\nb,p,2\nc,q,2\n");
  const kt::Data binary = csv_data(folder, R"("target": "y")", {.kind = kt::TaskKind::binary});
  CHECK(binary.kind == kt::TaskKind::binary);
  CHECK(binary.targets.classes == Strings{"2", "4"});
  const std::string pair = R"("target": "y", "user": "u", "item": "i", "validation": 0)";
  const kt::Data ratings = csv_data(folder, pair, {.takes_ids = true});
  CHECK(ratings.id_counts == Ints{4, 3});
  CHECK(ratings.targets.scales.empty());
  CHECK_THROWS_WITH(csv_data(folder, pair), has("are for a recommender"));
  CHECK_THROWS_WITH(csv_data(folder, R"("target": "y")", {.takes_ids = true}), has(R"(needs "user" and "item")"));
  CHECK_THROWS_WITH(csv_data(folder, R"("id": "u")"), has(R"("target" is missing)"));
}

TEST_CASE("the configs for a table and a recommender train, and predict with their ids", "[trainer]") {
  const auto [config, file, header] = GENERATE(table<std::string, std::string, std::string>(
      {{"table.json", "houses.csv", "listing,"}, {"recommender.json", "ratings.csv", "user,film,"}}));
  const TemporaryFolder folder;
  const auto configs = std::filesystem::absolute("configs");
  REQUIRE(kindling_in(folder, {"train", configs / config, "--out", "run"}).status == 0);
  const Result predicted = kindling_in(folder, {"predict", "run", configs / "data" / file});
  CHECK(predicted.out.starts_with(header));
  CHECK(std::ranges::count(predicted.out, '\n') == std::ranges::count(read_file(configs / "data" / file), '\n'));
}

}  // namespace test
