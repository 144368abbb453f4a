#pragma once

#include "zoo/models/attention.h"

namespace waferloom::zoo {

struct EmbeddingSpec {
  int64_t vocabSize = 0;
  int64_t width = 0;
  Distribution distribution;
  int64_t paddingId = -1;

  /// "learned" or "fixed", which are added to the tokens; "relative", "alibi" or "rotary", which attention sees; or
  /// "none".
  std::string positions;
  int64_t positionCount = 0;
  int64_t heads = 0;
  int64_t buckets = 0;
  /// Whether the buckets tell keys after a query from those before it.
  bool looksBothWays = false;
  bool trainsSlopes = false;
  double alibiStretch = 1;
  RotarySpec rotary;
};

/// Tokens and their positions.
class Embeddings : public torch::nn::Module {
 public:
  /// `sharedWords` is the table of another module, if this one is to use it.
  Embeddings(Initializer& make, EmbeddingSpec spec, const at::Tensor& sharedWords = {});

  /// `ids` is [batch, length], and `positions` is that or [1, length].
  at::Tensor forward(const at::Tensor& ids, const at::Tensor& positions) const;
  /// What self-attention learns of the positions. It hides no key.
  Sight sight(const at::Tensor& positions) const;
  const at::Tensor& words() const { return words_->table(); }

 private:
  at::Tensor relativeBias(int64_t length, const at::Tensor& like) const;

  EmbeddingSpec spec_;
  std::shared_ptr<Embedding> words_, learned_, relative_;
  at::Tensor fixed_, slopes_;
};

/// [1, length]: the positions of sequences that are not packed.
inline at::Tensor plainPositions(const at::Tensor& ids) { return indicesUpTo(ids.size(1), ids).unsqueeze(0); }

}  // namespace waferloom::zoo
