#include <kindling/apps/trainer/data.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/random.hpp>

namespace kindling::trainer {

Dataset InputReader::encode(const std::vector<TableRecord>& /*records*/) const {
  throw InputError("this run was not trained on a table, so it takes tensors and not records");
}

std::function<std::optional<HeldOut>(uint64_t)> detail::held_out_key(
    Section& section, const std::string& key, std::optional<double> fallback, const std::string& summary,
    const std::function<TableFactory(Section&)>& table_keys) {
  TableFactory table;
  const auto fraction =
      section.fraction_or_section(key, fallback, summary, [&](Section& own) { table = table_keys(own); });
  return [=](uint64_t seed) -> std::optional<HeldOut> {
    if (fraction) return HeldOut{.fraction = *fraction};
    // A seed of its own, or a generated table would repeat the training rows.
    if (table) return HeldOut{.table = table(kindling::detail::mix(seed, key.size()))};
    return std::nullopt;
  };
}

DataFactory with_held_out(Section& section, const std::function<TableFactory(Section&)>& table_keys) {
  const TableFactory train = table_keys(section);
  const auto validation = detail::held_out_key(
      section, "validation", 0.2, "The share of the rows to validate on, 0 for none, or data of its own.", table_keys);
  const auto test =
      detail::held_out_key(section, "test", 0, "The same for data that is scored once, at the end.", table_keys);
  return [=](const DataRequest& request) {
    const uint64_t seed = request.seed;
    return Data{train(seed), validation(seed).value_or(HeldOut()), test(seed).value_or(HeldOut())};
  };
}

}  // namespace kindling::trainer
