#pragma once

#include "zoo/models/layers.h"
#include "zoo/models/rotary.h"

namespace waferloom::zoo {

struct AttentionSpec {
  int64_t width = 0;
  int64_t heads = 0;
  /// Each has one key and one value, which its run of heads shares.
  int64_t keyGroups = 0;
  int64_t headSize = 0;
  bool hasProjectionBias = true;
  bool hasOutputBias = true;
  /// On the product of a query and a key.
  double scale = 1;
  std::optional<double> softCap;
  double dropout = 0;
  Distribution query;
  Distribution keyAndValue;
  Distribution output;
};

/// Which keys a query sees, and where they stand.
struct Sight {
  /// Added to the scores, with which it broadcasts: [batch, heads, queries, keys]. Minus infinity hides a key.
  at::Tensor bias;
  /// Only without a bias.
  bool isCausal = false;
  std::optional<Rotation> rotation;
  /// A mask that each layer applies to a trained bias by itself. Applied once for all, it would have every layer's
  /// gradient summed for each sample, which is as large as the scores.
  at::Tensor limit;

  /// With the keys hidden for which `visible` is false.
  Sight limitedTo(const at::Tensor& visible) const;
  /// The same, with the mask put into the bias at once.
  Sight withMasked(const at::Tensor& visible) const;
  /// With the keys hidden for which `mask`, [batch, keys], is 0.
  Sight withoutPadding(const at::Tensor& mask) const;
  Sight causal(int64_t length, const at::Tensor& like) const;
};

/// [length, length]: how far each key lies before each query.
at::Tensor distancesBack(int64_t length, const at::Tensor& like);

class Attention : public torch::nn::Module {
 public:
  Attention(Initializer& make, AttentionSpec spec);
  /// Queries come from `input`, and keys and values from `memory`. Both are [batch, length, width].
  at::Tensor forward(const at::Tensor& input, const at::Tensor& memory, const Sight& sight) const;

 private:
  at::Tensor mix(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values, const Sight& sight) const;

  AttentionSpec spec_;
  std::shared_ptr<Linear> query_, key_, value_, output_;
};

}  // namespace waferloom::zoo
