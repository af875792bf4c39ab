#include <kindling/handlers/output_store.hpp>

#include <ATen/ops/cat.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/detail/rank_state.hpp>

namespace kindling {

OutputStore::OutputStore(std::vector<std::string> fields) : fields_(std::move(fields)) {
  if (fields_.empty()) throw InputError("an OutputStore needs the names of the fields to keep");
}

void OutputStore::attach(Engine& engine) {
  const auto keep = [this](Engine& e) {
    if (e.output().size() == 0) return;
    for (const std::string& field : fields_) {
      const at::Tensor& value = e.output()[field];
      const at::Tensor rows = value.dim() == 0 ? value.unsqueeze(0) : value;
      std::vector<at::Tensor>& pieces = pieces_[field];
      if (!pieces.empty() && pieces.front().sizes().slice(1) != rows.sizes().slice(1)) {
        throw InputError("cannot store \"", field, "\" of shape ", rows.sizes(), " after one of shape ",
                         pieces.front().sizes(), "; only the first dimension may vary");
      }
      if (!pieces.empty() && pieces.front().device() != rows.device()) {
        const AllowSync once_after_a_load;
        pieces.front() = pieces.front().to(rows.device());
      }
      pieces.push_back(rows.clone());
    }
  };
  engine.on(epoch_started, [this] { pieces_.clear(); }, {Stage::step});
  engine.on(iteration_completed, keep, {Stage::step});
}

at::Tensor OutputStore::operator[](std::string_view field) const {
  if (const auto found = pieces_.find(field); found != pieces_.end()) return at::cat(found->second);
  if (pieces_.empty()) throw Error("the OutputStore has seen no batch in this epoch");
  throw InputError("the OutputStore does not keep \"", field, "\"; ", detail::suggest(field, fields_));
}

StateDict OutputStore::save() const {
  NamedTensors joined;
  for (const auto& [field, pieces] : pieces_) joined.add("local/" + field, at::cat(pieces));
  return StateDict(std::move(joined));
}

void OutputStore::load(const StateDict& state) {
  pieces_.clear();
  for (const StateDict& part : detail::local_parts(state)) {
    for (const auto& [field, tensor] : part.tensors()) {
      auto& pieces = pieces_[field];
      pieces = {pieces.empty() ? tensor : at::cat({pieces.front(), tensor})};
    }
  }
}

}  // namespace kindling
