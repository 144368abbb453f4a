// The layers of encoders and decoders. Each registers its parts in Model Zoo's order, by which a checkpoint numbers the
// optimizer's state.
#pragma once

#include "zoo/models/attention.h"
#include "zoo/models/experts.h"

namespace waferloom::zoo {

struct LayerSpec {
  NormSpec norm;
  AttentionSpec attention;
  FeedForwardSpec feedForward;
  /// On what each part adds to the residual stream.
  double dropout = 0;
  /// Whether a norm comes before each part, or after its sum with the stream.
  bool normsFirst = true;
};

class Layer : public torch::nn::Module {
 protected:
  explicit Layer(const LayerSpec& spec) : dropout_(spec.dropout), normsFirst_(spec.normsFirst) {}

  at::Tensor dropped(const at::Tensor& change) const;
  at::Tensor withPart(const at::Tensor& stream, const Norm& norm,
                      const std::function<at::Tensor(const at::Tensor&)>& part) const;

 private:
  double dropout_;
  bool normsFirst_;
};

class EncoderLayer : public Layer {
 public:
  EncoderLayer(Initializer& make, const LayerSpec& spec);
  at::Tensor forward(const at::Tensor& stream, const Sight& sight) const;

 private:
  std::shared_ptr<Attention> attention_;
  std::shared_ptr<FeedForward> feedForward_;
  std::shared_ptr<Norm> attentionNorm_, feedForwardNorm_;
};

class Encoder : public torch::nn::Module {
 public:
  Encoder(Initializer& make, const LayerSpec& spec, int64_t layers, bool endsWithNorm);
  at::Tensor forward(at::Tensor stream, const Sight& sight) const;

 private:
  std::vector<std::shared_ptr<EncoderLayer>> layers_;
  std::shared_ptr<Norm> norm_;
};

/// How a decoder's layer departs from GPT-2's.
struct DecoderForm {
  /// Attention and feed-forward both read the stream as it came, through one norm or two.
  bool isParallel = false;
  bool sharesNorm = false;
  /// A second norm, on what each part adds.
  bool isSandwich = false;
  bool attendsToMemory = false;
  ExpertsConfig experts;
};

/// What an encoder has made of its input.
struct Memory {
  at::Tensor states;
  Sight sight;
};

class DecoderLayer : public Layer {
 public:
  DecoderLayer(Initializer& make, const LayerSpec& spec, const DecoderForm& form);
  /// With experts, it adds to `routings`.
  at::Tensor forward(at::Tensor stream, const Sight& sight, std::vector<Routing>& routings,
                     const Memory& memory = {}) const;

 private:
  bool isParallel_;
  std::shared_ptr<Attention> attention_, memoryAttention_;
  std::shared_ptr<Norm> attentionNorm_, feedForwardNorm_, memoryNorm_, afterAttention_, afterFeedForward_;
  std::shared_ptr<FeedForward> feedForward_;
  std::shared_ptr<Experts> experts_;
};

}  // namespace waferloom::zoo
