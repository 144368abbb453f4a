#pragma once

#include "trainer/config/registry.h"
#include "trainer/inputs.h"
#include "trainer/step/model.h"

namespace waferloom::zoo {

/// Limits for every model's config, far above real use.
inline constexpr int64_t kLargestWidth = 1 << 20;
inline constexpr int64_t kMostLayers = 1024;
inline constexpr int64_t kLargestVocabulary = 512000;

inline Type<int64_t> widthType() { return types::integer(1, kLargestWidth); }

struct ModelConfig : Config {
  using Config::Config;
  bool computeEvalMetrics =
      field("compute_eval_metrics", types::boolean(), true, "Reports accuracy, and any perplexity, after a validation");

  OtherKeys ofOlderLayout = belongingTo("`precision`, as `enabled` and `fp16_type`", {"mixed_precision", "fp16_type"});

  /// Creates the parameters on `device`, so that on csx nothing is allocated.
  virtual std::shared_ptr<Model> build(c10::Device device, uint64_t seed) const = 0;
  virtual Inputs inputs() const = 0;
};

/// Add your own with `modelRegistry().add<MyConfig>({"my_model"}, "What it is")`, before a config is read.
Registry<ModelConfig>& modelRegistry();

template <std::derived_from<ModelConfig> Class>
ModelFactory factoryOf(const Class& config) {
  return std::bind_front(&Class::build, config);
}

}  // namespace waferloom::zoo
