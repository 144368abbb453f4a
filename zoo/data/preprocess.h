// Turns text and JSON Lines into the HDF5 shards that Model Zoo's processors read. docs/data.md has the formats.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace waferloom::zoo {

struct Preprocessing {
  /// Files, or folders of them. One that ends in `.jsonl` has a document on each line; any other is one document.
  std::vector<std::string> inputs;
  /// Must be absent or empty. Its files appear only once all are whole.
  std::filesystem::path output;
  /// "sample", "packed" or "corpus".
  std::string format = "sample";
  /// For samples.
  int64_t length = 0;
  /// For a corpus: "int32" or "uint16".
  std::string type = "int32";
  /// By default each byte is a token.
  std::optional<std::filesystem::path> tokenizer;
  /// Follows each document. By default the tokenizer's, if it has one.
  std::optional<int64_t> endToken;
  /// The field of a JSON line, which holds text or a list of ids.
  std::string key = "text";
  int64_t tokensPerShard = int64_t{1} << 22;
};

struct Preprocessed {
  int64_t documents = 0;
  int64_t tokens = 0;
  /// 0 for a corpus.
  int64_t samples = 0;
  int64_t shards = 0;
  /// The least that a model needs.
  int64_t vocabSize = 0;
  std::optional<int64_t> endToken;
};

Preprocessed preprocess(const Preprocessing& job);

}  // namespace waferloom::zoo
