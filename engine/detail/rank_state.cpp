#include <kindling/engine/detail/rank_state.hpp>

#include <functional>
#include <optional>

#include <kindling/engine/io/checkpoint_file.hpp>

namespace kindling::detail {
namespace {

// Where "local/" begins in a key such as "objects/update/local/samples".
std::optional<size_t> local_part_of(const std::string& key) {
  constexpr std::string_view objects = "objects/";
  const size_t end_of_name = key.starts_with(objects) ? key.find('/', objects.size()) : std::string::npos;
  if (end_of_name == std::string::npos || key.compare(end_of_name + 1, 6, "local/") != 0) return std::nullopt;
  return end_of_name + 1;
}

bool is_per_rank(const std::string& key) {
  return key.starts_with("values/metrics/") || key.starts_with("generators/") || key.starts_with("engine/output/") ||
         local_part_of(key);
}

// Shares the entries to which `rename` gives a name.
StateDict renamed(const StateDict& from, const std::function<std::optional<std::string>(const std::string&)>& rename) {
  NamedTensors tensors;
  for (const auto& [key, tensor] : from.tensors()) {
    if (auto name = rename(key)) tensors.add(std::move(*name), tensor);
  }
  StateDict result(std::move(tensors));
  for (const auto& [key, value] : from.values()) {
    if (const auto name = rename(key)) result.set(*name, value);
  }
  return result;
}

StateDict per_rank_part(const StateDict& state) {
  return renamed(state, [](const std::string& key) { return is_per_rank(key) ? std::optional(key) : std::nullopt; });
}

}  // namespace

StateDict join_rank_states(const StateDict& own, ProcessGroup& group) {
  if (group.size() == 1) return own;
  const auto parts = group.gather("save the run", encode_checkpoint(per_rank_part(own)));
  StateDict all =
      renamed(own, [&](const std::string& key) { return is_per_rank(key) ? std::nullopt : std::optional(key); });
  all.set("ranks", int64_t{group.size()});
  for (int rank = 0; rank < group.size(); ++rank)
    all.nest(rank == 0 ? "" : c10::str("ranks/", rank), decode_checkpoint(parts[rank]));
  return all;
}

RankState rank_state_for(const StateDict& saved, const ProcessGroup& group) {
  const int64_t ranks = saved.contains("ranks") ? saved.integer("ranks") : 1;
  if (ranks == 1 && group.rank() == 0) return {saved, {}};
  RankState result{
      renamed(saved, [](const std::string& key) { return is_per_rank(key) ? std::nullopt : std::optional(key); }), {}};
  for (int64_t rank = group.rank(); rank < ranks; rank += group.size()) {
    const StateDict part = rank == 0 ? per_rank_part(saved) : saved.child(c10::str("ranks/", rank));
    if (rank == group.rank()) {
      result.state.nest("", part);
      continue;
    }
    const std::string absorbed = c10::str("absorbed/", result.absorbed_values.size());
    result.state.nest("", renamed(part, [&](std::string key) -> std::optional<std::string> {
                        const auto local = local_part_of(key);
                        return local ? std::optional(key.replace(*local, 5, absorbed)) : std::nullopt;
                      }));
    result.absorbed_values.push_back(part.child("values"));
  }
  return result;
}

std::vector<StateDict> local_parts(const StateDict& state) {
  std::vector<StateDict> parts;
  for (StateDict part = state.child("local"); !part.empty();
       part = state.child(c10::str("absorbed/", parts.size() - 1)))
    parts.push_back(part);
  return parts;
}

}  // namespace kindling::detail
