#include "zoo/data/tokenizer.h"

#include <fmt/ranges.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/ConvertUTF.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <queue>
#include <set>
#include <unordered_map>

#include "support/error.h"
#include "support/json_integers.h"
#include "support/json_limits.h"
#include "support/text.h"
#include "support/text_file.h"

namespace waferloom::zoo {
namespace {

using Json = nlohmann::json;
using Pieces = std::vector<std::string_view>;

class ByteTokenizer final : public Tokenizer {
 public:
  std::vector<int64_t> encode(std::string_view text) const override {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    return {bytes, bytes + text.size()};
  }
  int64_t vocabSize() const override { return 256; }
};

/// Cuts valid UTF-8 before and after each match of a regular expression.
class Splitter {
 public:
  explicit Splitter(const std::string& pattern) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(bytesOf(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr),
                pcre2_code_free);
    if (!code_) fail(Status::Unsupported, "its pattern {} cannot be compiled", printable(pattern));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
    match_.reset(pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  }

  void split(std::string_view text, Pieces& pieces) const {
    for (size_t start = 0; start < text.size();) {
      const int result = pcre2_match(code_.get(), bytesOf(text), text.size(), start,
                                     PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match_.get(), nullptr);
      if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        fail(Status::InvalidInput, "the tokenizer's pattern gives up on it");
      const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match_.get());
      for (const size_t cut : {result < 0 ? text.size() : found[0], result < 0 ? text.size() : found[1]})
        if (const size_t from = std::exchange(start, cut); cut > from) pieces.push_back(text.substr(from, cut - from));
    }
  }

 private:
  static PCRE2_SPTR bytesOf(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

  std::shared_ptr<pcre2_code> code_;
  std::shared_ptr<pcre2_match_data> match_;
};

/// Byte-level vocabularies spell each byte as a visible character: itself if it is one, else the next from U+0100 on.
std::array<std::string, 256> byteSpellings() {
  std::array<std::string, 256> spellings;
  llvm::UTF32 substitute = 256;
  for (llvm::UTF32 byte = 0; byte < spellings.size(); ++byte) {
    const llvm::UTF32 letter = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD) ? byte : substitute++;
    llvm::convertUTF32ToUTF8String(llvm::ArrayRef<llvm::UTF32>(letter), spellings[byte]);
  }
  return spellings;
}

class BpeTokenizer final : public Tokenizer {
 public:
  explicit BpeTokenizer(const Json& file) : takesWholeWords_(file.at("model").value("ignore_merges", false)) {
    const Json& model = file.at("model");
    if (!file.value("normalizer", Json()).is_null() || !model.contains("merges") ||
        !addSplitters(file.value("pre_tokenizer", Json::object())))
      fail(Status::Unsupported, "it is not plain byte-level BPE");
    for (const auto& [spelling, id] : model.at("vocab").get_ref<const Json::object_t&>()) ids_[spelling] = idIn(id);
    for (const Json& merge : model.at("merges")) {
      const std::string both = merge.is_array() ? fmt::to_string(fmt::join(merge.get<std::vector<std::string>>(), " "))
                                                : merge.get<std::string>();
      const std::string left = both.substr(0, both.find(' '));
      const std::string right = both.substr(both.find(' ') + 1);
      merges_.try_emplace(keyOf(idOf(left), idOf(right)), Merge{std::ssize(merges_), idOf(left + right)});
    }
    addLiterals(file.value("added_tokens", Json::array()));
    for (const auto& [spelling, id] : ids_) vocabSize_ = std::max(vocabSize_, id + 1);
  }

  int64_t vocabSize() const override { return vocabSize_; }

  std::optional<int64_t> endOfText() const override {
    for (const char* name : {"<|endoftext|>", "<|end_of_text|>", "</s>"})
      if (literals_.contains(name)) return literals_.at(name);
    return std::nullopt;
  }

  std::vector<int64_t> encode(std::string_view text) const override {
    const auto* start = reinterpret_cast<const llvm::UTF8*>(text.data());
    if (!llvm::isLegalUTF8String(&start, start + text.size()))
      fail(Status::InvalidInput, "it is not UTF-8; convert it, or leave the tokenizer out to take bytes");
    Pieces stretches;
    literalSplitter_ ? literalSplitter_->split(text, stretches) : stretches.push_back(text);
    std::vector<int64_t> tokens;
    for (const std::string_view stretch : stretches) {
      if (const auto literal = literals_.find(stretch); literal != literals_.end()) {
        if (fussyLiterals_.contains(literal->second))
          fail(Status::Unsupported,
               "it has {}, which the tokenizer matches by its surroundings; give lists of ids instead",
               printable(literal->first));
        tokens.push_back(literal->second);
        continue;
      }
      Pieces words = {stretch};
      for (const Splitter& splitter : splitters_)
        for (const std::string_view word : std::exchange(words, {})) splitter.split(word, words);
      for (const std::string_view word : words) encodeWord(word, tokens);
    }
    return tokens;
  }

 private:
  struct Merge {
    int64_t rank = 0;
    int64_t token = 0;
  };

  static int64_t idIn(const Json& id) { return integerIn(id, 0, INT32_MAX); }
  static int64_t keyOf(int64_t left, int64_t right) { return left * (int64_t{1} << 31) + right; }

  int64_t idOf(const std::string& spelling) const {
    const auto found = ids_.find(spelling);
    if (found == ids_.end()) fail(Status::InvalidInput, "the tokenizer has no id for '{}'", printable(spelling));
    return found->second;
  }

  /// Returns whether the last step turns text into bytes.
  bool addSplitters(const Json& step) {
    const std::string type = step.is_object() ? step.value("type", "") : "";
    bool isByteLevel = type == "ByteLevel" && !step.value("add_prefix_space", false);
    if (type == "Sequence") {
      for (const Json& inner : step.at("pretokenizers")) isByteLevel = addSplitters(inner);
    } else if (isByteLevel) {
      if (step.value("use_regex", true))
        splitters_.emplace_back(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
    } else if (type == "Digits") {
      splitters_.emplace_back(step.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "Split" && step.at("behavior") == "Isolated" && step.at("pattern").contains("Regex")) {
      splitters_.emplace_back(step.at("pattern").at("Regex").get<std::string>());
    } else {
      fail(Status::Unsupported, "it is not plain byte-level BPE");
    }
    return isByteLevel;
  }

  /// Tokens that stand for themselves wherever the text has them, the longest first.
  void addLiterals(const Json& added) {
    std::vector<std::string> patterns;
    for (const Json& token : added) {
      const int64_t id = idIn(token.at("id"));
      literals_[token.at("content")] = id;
      if (token.value("lstrip", false) || token.value("rstrip", false) || token.value("single_word", false))
        fussyLiterals_.insert(id);
      vocabSize_ = std::max(vocabSize_, id + 1);
      patterns.push_back(fmt::format(R"(\Q{}\E)", token.at("content").get<std::string>()));
    }
    std::ranges::sort(patterns, std::greater(), &std::string::size);
    if (!patterns.empty()) literalSplitter_.emplace(fmt::to_string(fmt::join(patterns, "|")));
  }

  /// Joins the pair of the lowest rank, and the leftmost of those, until none is left.
  void encodeWord(std::string_view word, std::vector<int64_t>& tokens) const {
    static const std::array<std::string, 256> kSpellings = byteSpellings();
    std::string whole;
    // By the offset at which each starts.
    std::map<size_t, int64_t> parts;
    for (const unsigned char byte : word) {
      whole += kSpellings[byte];
      parts.emplace_hint(parts.end(), parts.size(), idOf(kSpellings[byte]));
    }
    if (takesWholeWords_ && ids_.contains(whole)) parts = {{0, idOf(whole)}};
    const auto mergeAt = [&](size_t offset) -> const Merge* {
      const auto left = parts.find(offset);
      if (left == parts.end() || std::next(left) == parts.end()) return nullptr;
      const auto merge = merges_.find(keyOf(left->second, std::next(left)->second));
      return merge == merges_.end() ? nullptr : &merge->second;
    };
    std::priority_queue<std::pair<int64_t, size_t>, std::vector<std::pair<int64_t, size_t>>, std::greater<>> offers;
    const auto offer = [&](size_t offset) {
      if (const Merge* merge = mergeAt(offset)) offers.emplace(merge->rank, offset);
    };
    for (const auto& [offset, token] : parts) offer(offset);
    while (!offers.empty()) {
      const auto [rank, offset] = offers.top();
      offers.pop();
      const Merge* merge = mergeAt(offset);
      if (merge == nullptr || merge->rank != rank) continue;
      const auto left = parts.find(offset);
      left->second = merge->token;
      parts.erase(std::next(left));
      offer(offset);
      if (left != parts.begin()) offer(std::prev(left)->first);
    }
    for (const auto& [offset, token] : parts) tokens.push_back(token);
  }

  bool takesWholeWords_;
  int64_t vocabSize_ = 0;
  std::unordered_map<std::string, int64_t> ids_;
  std::unordered_map<int64_t, Merge> merges_;
  std::map<std::string, int64_t, std::less<>> literals_;
  std::set<int64_t> fussyLiterals_;
  std::optional<Splitter> literalSplitter_;
  std::vector<Splitter> splitters_;
};

}  // namespace

std::unique_ptr<Tokenizer> byteTokenizer() { return std::make_unique<ByteTokenizer>(); }

std::unique_ptr<Tokenizer> loadTokenizer(const std::filesystem::path& path) {
  const std::string text = readText(path, 128 << 20);
  if (const std::optional<std::string> excess = excessOf(text, {.keysPerObject = int64_t{1} << 22}))
    fail(Status::InvalidInput, "{} is not a tokenizer.json: it {}", path.string(), *excess);
  try {
    return std::make_unique<BpeTokenizer>(Json::parse(text));
  } catch (const Error& error) {
    fail(error.status(), "{}: {}. Tokenize with its own library, and give JSON Lines with lists of ids", path.string(),
         error.what());
  } catch (const std::exception& error) {
    fail(Status::InvalidInput, "{} is not a tokenizer.json: {}", path.string(), printable(error.what()));
  }
}

}  // namespace waferloom::zoo
