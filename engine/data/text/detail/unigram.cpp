#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/detail/subwords.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail {
namespace {

class Unigram {
 public:
  Unigram(const nlohmann::json& model, const Vocabulary& vocabulary)
      : bytes_(vocabulary, model.value("byte_fallback", false)) {
    for (const nlohmann::json& entry : model.at("vocab")) {
      uint32_t node = 0;
      for (const char byte : entry.at(0).get_ref<const std::string&>()) {
        node = children_.try_emplace(edge(node, byte), tokens_.size()).first->second;
        if (node == tokens_.size()) tokens_.push_back(none);
      }
      tokens_[node] = static_cast<int32_t>(scores_.size());
      unknown_score_ = std::min(unknown_score_, scores_.emplace_back(entry.at(1).get<double>()) - 10);
    }
    if (!model.contains("unk_id") || model.at("unk_id").is_null()) return;
    unknown_ = model.at("unk_id");
    if (unknown_ < 0 || unknown_ >= std::ssize(scores_)) throw InputError("the unk_id is not in the vocabulary");
  }

  void operator()(std::string_view word, TokenIds& ids) const {
    const std::vector<Path> paths = best_paths(word);
    std::vector<size_t> ends;
    for (size_t end = word.size(); end > 0; end = paths[end].begin) ends.push_back(end);
    for (size_t begin = 0; !ends.empty(); ends.pop_back()) {
      const int32_t id = paths[ends.back()].id;
      // Unknown characters in a row are one token.
      if (id == unknown_ && ends.size() > 1 && paths[ends[ends.size() - 2]].id == unknown_) continue;
      const std::string_view piece = word.substr(begin, ends.back() - begin);
      begin = ends.back();
      if (id == unknown_ && bytes_.spell(piece, ids)) continue;
      if (id == none) throw InputError("the tokenizer has no token for \"", piece, "\", and no unk_id");
      ids.push_back(id);
    }
  }

 private:
  static constexpr int32_t none = -1;

  // The likeliest tokens that end at some byte: their score, and the last of them.
  struct Path {
    double score = 0;
    size_t begin = std::string_view::npos;
    int32_t id = none;
  };

  static uint64_t edge(uint32_t node, char byte) { return uint64_t{node} << 8 | static_cast<uint8_t>(byte); }

  [[nodiscard]] std::vector<Path> best_paths(std::string_view word) const {
    std::vector<Path> paths(word.size() + 1);
    for (std::string_view rest = word; !rest.empty();) {
      const size_t begin = word.size() - rest.size();
      const size_t character_end = begin + take_character(rest).size();
      const auto offer = [&](size_t end, int32_t id, double score) {
        const Path path{paths[begin].score + score, begin, id};
        if (paths[end].begin == std::string_view::npos || path.score > paths[end].score) paths[end] = path;
      };
      bool is_known = false;
      uint32_t node = 0;
      for (size_t end = begin + 1; end <= word.size(); ++end) {
        const auto child = children_.find(edge(node, word[end - 1]));
        if (child == children_.end()) break;
        node = child->second;
        if (tokens_[node] == none) continue;
        offer(end, tokens_[node], scores_[tokens_[node]]);
        is_known = is_known || end == character_end;
      }
      if (!is_known) offer(character_end, unknown_, unknown_score_);
    }
    return paths;
  }

  /// A trie of the tokens' bytes, and the token that ends at each of its nodes.
  std::unordered_map<uint64_t, uint32_t> children_;
  TokenIds tokens_{none};
  std::vector<double> scores_;
  int32_t unknown_ = none;
  double unknown_score_ = HUGE_VAL;
  ByteFallback bytes_;
};

}  // namespace

WordEncoder unigram(const nlohmann::json& model, const Vocabulary& vocabulary) { return Unigram(model, vocabulary); }

}  // namespace kindling::detail
