#include <kindling/apps/trainer/sources/array_reader.hpp>

#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>
#include <nlohmann/json.hpp>

#include <kindling/apps/trainer/registry.hpp>
#include <kindling/engine/data/detail/array_file.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/idx.hpp>

namespace kindling::trainer::detail {
namespace {

// Whether one is the other flattened, or they differ only in sizes of 1. A transposed image is neither.
bool is_same_sample(std::vector<int64_t> a, std::vector<int64_t> b) {
  std::erase(a, 1);
  std::erase(b, 1);
  return a == b || (std::min(a.size(), b.size()) == 1 && c10::multiply_integers(a) == c10::multiply_integers(b));
}

at::ScalarType dtype_named(const std::string& name) {
  for (const auto dtype : {at::kFloat, at::kDouble, at::kHalf, at::kBFloat16, at::kLong, at::kInt, at::kShort,
                           at::kChar, at::kByte, at::kBool}) {
    if (name == c10::toString(dtype)) return dtype;
  }
  throw InputError("the saved reader has the unknown dtype \"", name, '"');
}

class ArrayReader : public InputReader {
 public:
  ArrayReader(std::vector<int64_t> shape, at::ScalarType dtype, double divisor)
      : shape_(std::move(shape)), dtype_(dtype), divisor_(divisor) {}

  [[nodiscard]] std::string type() const override { return "array"; }
  [[nodiscard]] nlohmann::json save() const override {
    return {{"shape", shape_}, {"dtype", c10::toString(dtype_)}, {"divisor", divisor_}};
  }

  [[nodiscard]] bool takes_shards() const override { return true; }
  void read(const Input& input, const std::function<void(const InputChunk&)>& take) const override {
    if (input.with_targets && input.target_path.empty()) {
      throw InputError(input.path.string(), ": an array's targets are in a file of their own; give it with --target");
    }
    const Column inputs = column_in(input.shards());
    hand_on_in_chunks(input.target_path.empty()
                          ? Dataset{inputs}
                          : kindling::detail::pair_files(inputs, input.shards(), load_npy_or_idx(input.target_path),
                                                         input.target_path),
                      take);
  }

  [[nodiscard]] Column blank_sample() const {
    return {"input", at::zeros(shape_, divisor_ == 1 ? dtype_ : at::kByte).unsqueeze(0), dtype_, divisor_};
  }

 private:
  [[nodiscard]] Column column_in(const Shards& path) const {
    const at::Tensor values = load_npy_or_idx(path);
    if (!is_same_sample(values.sizes().slice(1).vec(), shape_)) {
      throw InputError(path.string(), ": a sample has shape ", values.sizes().slice(1),
                       ", but one of the training data has shape ", at::IntArrayRef(shape_));
    }
    std::vector<int64_t> shape = shape_;
    shape.insert(shape.begin(), values.size(0));
    const bool is_raw = at::isIntegralType(values.scalar_type(), /*includeBool=*/false);
    return {"input", values.view(shape), dtype_, is_raw ? divisor_ : 1};
  }

  std::vector<int64_t> shape_;
  at::ScalarType dtype_;
  double divisor_;
};

}  // namespace

at::Tensor load_npy_or_idx(const Shards& path) {
  at::Tensor values = kindling::detail::load_arrays(path, kindling::detail::read_any_layout, Backing::automatic);
  if (values.dim() == 0 || values.numel() == 0)
    throw InputError(path.string(), ": it holds no rows of data; its shape is ", values.sizes());
  return values;
}

Origin origin_of_array(const Shards& path) {
  Origin origin(path.string());
  const kindling::detail::ShardList list(path);
  for (size_t shard = 0; list.files().size() > 1 && shard < list.files().size(); ++shard) {
    kindling::detail::InputFile file(list.files()[shard]);
    origin.shards.emplace_back(file.path(), kindling::detail::read_any_layout(file).shape.at(0));
  }
  return origin;
}

void hand_on_in_chunks(const Dataset& all, const std::function<void(const InputChunk&)>& take) {
  constexpr int64_t most_rows = 1 << 16;
  const int64_t row_bytes = static_cast<int64_t>(all.bytes()) / all.rows();
  const int64_t step = std::clamp<int64_t>(kindling::detail::piece_bytes / row_bytes, 1, most_rows);
  for (int64_t first = 0; first < all.rows(); first += step) {
    InputChunk chunk;
    for (Column column : all) {
      column.values = column.values.slice(0, first, first + step);
      chunk.rows.add(std::move(column));
    }
    take(chunk);
  }
}

std::shared_ptr<const InputReader> array_reader(const Column& training_input) {
  const at::Tensor& values = training_input.values;
  return std::make_shared<ArrayReader>(values.sizes().slice(1).vec(),
                                       training_input.dtype.value_or(values.scalar_type()), training_input.divisor);
}

std::optional<Column> blank_sample_of(const InputReader& reader) {
  const auto* arrays = dynamic_cast<const ArrayReader*>(&reader);
  return arrays != nullptr ? std::optional(arrays->blank_sample()) : std::nullopt;
}

void add_array_reader(Registry& registry) {
  registry.readers["array"] = [](const nlohmann::json& saved) {
    return std::make_shared<ArrayReader>(saved.at("shape").get<std::vector<int64_t>>(),
                                         dtype_named(saved.at("dtype").get<std::string>()),
                                         saved.at("divisor").get<double>());
  };
}

}  // namespace kindling::trainer::detail
