// Streams of tokens, cut into samples that do not overlap.
#pragma once

#include "zoo/data/shards.h"
#include "zoo/data/source.h"

namespace waferloom::zoo {

/// A language model's batch from tokens [batch, length + 1].
Tensors nextTokenBatch(const at::Tensor& tokens);
/// The names of its arrays.
std::vector<std::string> nextTokenArrays();

class TokenStream : public SampleSource {
 public:
  /// `unit` is what messages call a token.
  TokenStream(Shards tokens, int64_t length, std::string unit = "token");

  /// A sample's last label is the token after it.
  int64_t size() const override { return std::max<int64_t>(0, tokens_.rows() - 1) / length_; }
  Tensors gather(std::span<const int64_t> samples) const override;
  std::string placeOf(int64_t sample) const override;
  Settings settings() const override { return {{"max_sequence_length", length_}}; }

 protected:
  const Shards& tokens() const { return tokens_; }

 private:
  Shards tokens_;
  int64_t length_;
  std::string unit_;
};

}  // namespace waferloom::zoo
