#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace kindling::detail {

/// Cuts text into pieces, which it may also change. `is_first` says whether a piece begins the whole text.
using TakePiece = std::function<void(std::string_view piece, bool is_first)>;
using PreTokenizer = std::function<void(std::string_view text, bool is_first, const TakePiece& take)>;

/// These append the steps of one pre-tokenizer, or of one piece normalizer, of a tokenizer.json. `is_exact` is as in
/// `Tokenizer::Reading`.
void add_pre_tokenizers(const nlohmann::json& part, bool is_exact, std::vector<PreTokenizer>& steps);
void add_piece_normalizers(const nlohmann::json& part, std::vector<PreTokenizer>& steps);

}  // namespace kindling::detail
