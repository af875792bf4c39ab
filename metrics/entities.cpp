#include <kindling/metrics/entities.hpp>

#include <algorithm>
#include <limits>
#include <map>

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>

#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/device/device.hpp>

namespace kindling {
namespace {

// A tag's code is four times the number of its type, plus these. O has both, and the type 0.
constexpr int64_t tag_opens = 2;
constexpr int64_t tag_closes = 1;
constexpr int64_t tag_outside = tag_opens | tag_closes;

// For each place: the type of the entity that ends there or else 0, and where that entity begins.
std::pair<at::Tensor, at::Tensor> entities_among(const at::Tensor& codes) {
  const at::Tensor padded = at::constant_pad_nd(codes, {1, 1}, tag_outside);
  const at::Tensor types = padded.bitwise_right_shift(2);
  const at::Tensor is_border = padded.slice(1, 0, -1)
                                   .bitwise_and(tag_closes)
                                   .logical_or(padded.slice(1, 1).bitwise_and(tag_opens))
                                   .logical_or_(types.slice(1, 0, -1).ne(types.slice(1, 1)));
  const at::Tensor places = at::arange(codes.size(1), codes.options());
  return {types.slice(1, 1, -1).mul(is_border.slice(1, 1)),
          std::get<0>(places.mul(is_border.slice(1, 0, -1)).cummax(1))};
}

}  // namespace

bool EntityF1::takes(const std::vector<std::string>& tags) {
  return !tags.empty() && std::ranges::all_of(tags, [](const std::string& tag) {
    return tag == "O" || (tag.find_first_of("BIES") == 0 && (tag.size() == 1 || tag[1] == '-' || tag[1] == '_'));
  });
}

EntityF1::EntityF1(const std::vector<std::string>& tags) : Metric("EntityF1", {"prediction", "target"}) {
  if (!takes(tags))
    throw InputError("entities need tags like O, B-PER and I-PER, but these are: ", detail::short_list(tags));
  std::map<std::string, int64_t> types;
  std::vector<int64_t> codes;
  for (const std::string& tag : tags) {
    const int64_t type = tag == "O" ? 0 : types.try_emplace(tag.substr(1), types.size() + 1).first->second;
    codes.push_back(4 * type + (tag.find_first_of("BSO") == 0 ? tag_opens : 0) +
                    (tag.find_first_of("ESO") == 0 ? tag_closes : 0));
  }
  codes.push_back(tag_outside);
  placed_codes_ = codes_ = at::tensor(codes);
}

void EntityF1::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const int64_t classes = codes_.numel() - 1;
  const bool has_scores = inputs[0].is_floating_point() && inputs[0].dim() > 1 && inputs[0].size(1) == classes;
  const at::Tensor decided = has_scores ? inputs[0].argmax(1) : inputs[0];
  if (decided.is_floating_point() || inputs[1].is_floating_point() || decided.sizes() != inputs[1].sizes() ||
      decided.dim() == 0 || decided.dim() > 2) {
    throw InputError("it needs scores [N, ", classes, ", length] and integer targets [N, length], but has ",
                     inputs[0].sizes(), " and ", inputs[1].sizes());
  }
  if (placed_codes_.device() != decided.device()) placed_codes_ = upload(codes_, decided.device());
  const auto as_rows = [](const at::Tensor& each) {
    return (each.dim() == 1 ? each.unsqueeze(1) : each).to(at::kLong);
  };
  const at::Tensor is_skipped = as_rows(inputs[1]).eq(detail::ignored_label);
  if (has_scores) state.add(nans_, as_rows(inputs[0].isnan().any(1)).masked_fill_(is_skipped, 0).sum());
  // Skipped places go to the end of their row, where they are O.
  const at::Tensor order = is_skipped.to(at::kByte).argsort(/*stable=*/true, /*dim=*/1);
  const auto entities_of = [&](const at::Tensor& labels) {
    const at::Tensor valid = labels.clamp(0, classes - 1);
    state.add(invalid_, valid.ne(labels).masked_fill_(is_skipped, false).sum());
    const auto found = entities_among(placed_codes_.take(valid.masked_fill(is_skipped, classes).gather(1, order)));
    state.add(entities_, found.first.ne(0).sum());
    return found;
  };
  const auto [predicted, predicted_begins] = entities_of(as_rows(decided));
  const auto [wanted, wanted_begins] = entities_of(as_rows(inputs[1]));
  state.add(right_,
            predicted.eq(wanted).logical_and_(wanted.ne(0)).logical_and_(predicted_begins.eq(wanted_begins)).sum());
}

Value EntityF1::finish(const MetricState& state) const {
  if (const auto invalid = static_cast<int64_t>(state.number(invalid_)); invalid > 0)
    throw InputError(std::to_string(invalid), " of the targets or predicted labels were not among the tags' classes");
  if (state.number(nans_) > 0) return std::numeric_limits<double>::quiet_NaN();
  return 2 * state.number(right_) / std::max(1.0, state.number(entities_));
}

}  // namespace kindling
