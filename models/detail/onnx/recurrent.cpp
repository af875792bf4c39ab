// LSTM and GRU.
#include <kindling/models/detail/onnx/translations.hpp>

namespace kindling::detail::onnx {
namespace {

struct Cell {
  const char* type;
  /// LibTorch's gates, in ONNX's order.
  Integers gates;
  Attributes attributes{};
};

class Recurrence {
 public:
  Recurrence(const Call& call, const Cell& cell)
      : call_(call),
        cell_(cell),
        parameters_(call["params"].toTensorVector()),
        states_(call["hx"].isTensor() ? std::vector{call["hx"].toTensor()} : call["hx"].toTensorVector()),
        directions_(call.flag("bidirectional") ? 2 : 1),
        per_direction_(call.flag("has_biases") ? 4 : 2),
        hidden_(states_.front().size(2)) {
    if (call.has("batch_sizes")) throw Unsupported(" on packed sequences");
    if (std::ssize(parameters_) != call["num_layers"].toInt() * directions_ * per_direction_)
      throw Unsupported(" with proj_size");
    if (call.index > 1) throw Unsupported(" for its last cell state");
  }

  // The outputs at each step, or else each layer's last hidden state.
  [[nodiscard]] Value result() const {
    Value x = time_first(call_.input());
    std::vector<Value> last_states;
    for (int64_t layer = 0; layer < call_["num_layers"].toInt(); ++layer) {
      const Value steps = run_layer(x, layer);
      for (int64_t direction = 0; direction < directions_; ++direction) {
        const Value last_step = steps.op("Gather", {Integers{direction == 0 ? -1 : 0}});
        last_states.push_back(last_step.op("Gather", {Integers{direction}}, {{"axis", 1}}).reshape({1, -1, hidden_}));
      }
      x = steps.op("Transpose", {}, {{"perm", Integers{0, 2, 1, 3}}}).reshape({0, 0, -1});
    }
    return call_.index == 0 ? time_first(x) : concatenated(last_states, 0);
  }

 private:
  [[nodiscard]] Value time_first(const Value& x) const {
    return call_.flag("batch_first") ? x.op("Transpose", {}, {{"perm", Integers{1, 0, 2}}}) : x;
  }

  // Of a layer's parameters, the one at that place for each direction.
  [[nodiscard]] Value stacked(int64_t layer, int64_t place) const {
    Integers rows;
    for (const int64_t gate : cell_.gates) {
      for (int64_t unit = 0; unit < hidden_; ++unit) rows.push_back(gate * hidden_ + unit);
    }
    std::vector<Value> parts;
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const at::Tensor& parameter = parameters_[(layer * directions_ + direction) * per_direction_ + place];
      parts.push_back(call_.value_of(parameter).to(call_.dtype()).op("Gather", {rows}).op("Unsqueeze", {Integers{0}}));
    }
    return concatenated(parts, 0);
  }

  // [steps, directions, samples, hidden].
  [[nodiscard]] Value run_layer(const Value& x, int64_t layer) const {
    std::vector<Operand> operands{stacked(layer, 0), stacked(layer, 1), std::nullopt, std::nullopt};
    if (per_direction_ == 4) operands[2] = concatenated({stacked(layer, 2), stacked(layer, 3)}, 1);
    for (const at::Tensor& state : states_) {
      operands.emplace_back(call_.value_of(state)
                                .to(call_.dtype())
                                .op("Slice", {Integers{layer * directions_}, Integers{(layer + 1) * directions_}}));
    }
    Attributes attributes = cell_.attributes;
    attributes["hidden_size"] = hidden_;
    attributes["direction"] = directions_ == 2 ? "bidirectional" : "forward";
    return x.op(cell_.type, operands, attributes);
  }

  const Call& call_;
  const Cell& cell_;
  std::vector<at::Tensor> parameters_;
  std::vector<at::Tensor> states_;
  int64_t directions_;
  int64_t per_direction_;
  int64_t hidden_;
};

}  // namespace

void add_recurrent_layers(Translations& all) {
  const auto translation = [](const Cell& cell) {
    return Translation{[cell](const Call& c) { return Recurrence(c, cell).result(); }, /*gives_all_results=*/true};
  };
  all["lstm"] = translation({"LSTM", {0, 3, 1, 2}});
  all["gru"] = translation({"GRU", {1, 0, 2}, {{"linear_before_reset", 1}}});
}

}  // namespace kindling::detail::onnx
