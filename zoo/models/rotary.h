// Rotary position embeddings, on adjacent pairs of channels.
#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/config/config.h"

namespace waferloom::zoo {

struct RotaryScalingConfig : Config {
  using Config::Config;
  int64_t originalLength = field("original_max_position_embeddings", types::integer(), 8192,
                                 "The length before scaling. `yarn` has no default");
  double lowFactor =
      field("low_freq_factor", types::positive(), 1, "`llama3` scales a pair fully that turns this often in it");
  double highFactor = field("high_freq_factor", types::positive(), 4, "And not at all, this often");
  double slowTurns = field("beta_slow", types::positive(), 1, "As `low_freq_factor`, for `yarn`");
  double fastTurns = field("beta_fast", types::positive(), 32, "As `high_freq_factor`, for `yarn`");

  OtherKeys ofLongRope = unsupported({"long_factor", "short_factor"});

 protected:
  void check() override;
};

struct RotarySpec {
  int64_t headSize = 0;
  /// The first channels of each head, which are those that turn.
  int64_t channels = 0;
  double theta = 0;
  std::string scaling = "linear";
  double factor = 1;
  RotaryScalingConfig extra;
};

/// The turn of each pair at each position of a batch.
class Rotation {
 public:
  /// `positions` is [batch or 1, length].
  Rotation(const RotarySpec& spec, const at::Tensor& positions);
  /// On [batch, heads, length, head size].
  at::Tensor apply(const at::Tensor& heads) const;

 private:
  /// [batch or 1, 1, length, blocks, in, out]: a block-diagonal matrix for each position.
  at::Tensor matrices_;
};

}  // namespace waferloom::zoo
