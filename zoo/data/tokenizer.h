#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace waferloom::zoo {

class Tokenizer {
 public:
  virtual ~Tokenizer() = default;
  /// Adds no token of its own before or after the text.
  virtual std::vector<int64_t> encode(std::string_view text) const = 0;
  /// The token that ends a document, if it has a usual one.
  virtual std::optional<int64_t> endOfText() const { return std::nullopt; }
  virtual int64_t vocabSize() const = 0;
};

/// Each byte is a token.
std::unique_ptr<Tokenizer> byteTokenizer();
/// From Hugging Face's `tokenizer.json`, for byte-level BPE as in GPT-2, Llama 3 and StarCoder. Others are refused.
std::unique_ptr<Tokenizer> loadTokenizer(const std::filesystem::path& path);

}  // namespace waferloom::zoo
