#include "zoo/models/blocks.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/dropout.h>

#include "frontend/scope.h"

namespace waferloom::zoo {

at::Tensor Layer::dropped(const at::Tensor& change) const { return at::dropout(change, dropout_, is_training()); }

at::Tensor Layer::withPart(const at::Tensor& stream, const Norm& norm,
                           const std::function<at::Tensor(const at::Tensor&)>& part) const {
  return normsFirst_ ? stream + dropped(part(norm.forward(stream))) : norm.forward(stream + dropped(part(stream)));
}

EncoderLayer::EncoderLayer(Initializer& make, const LayerSpec& spec)
    : Layer(spec),
      attention_(addModule<Attention>(*this, "self_attn", make, spec.attention)),
      feedForward_(addModule<FeedForward>(*this, "ffn.ffn", make, spec.feedForward)),
      attentionNorm_(addModule<Norm>(*this, "norm1", make, spec.norm)),
      feedForwardNorm_(addModule<Norm>(*this, "norm2", make, spec.norm)) {}

at::Tensor EncoderLayer::forward(const at::Tensor& stream, const Sight& sight) const {
  const at::Tensor mixed = withPart(stream, *attentionNorm_, [&](const at::Tensor& x) {
    const csx::Scope scope("self_attn");
    return attention_->forward(x, x, sight);
  });
  const csx::Scope scope("ffn");
  return withPart(mixed, *feedForwardNorm_, std::bind_front(&FeedForward::forward, feedForward_));
}

Encoder::Encoder(Initializer& make, const LayerSpec& spec, int64_t layers, bool endsWithNorm) {
  for (int64_t i = 0; i < layers; ++i)
    layers_.push_back(addModule<EncoderLayer>(*this, fmt::format("layers.{}", i), make, spec));
  if (endsWithNorm) norm_ = addModule<Norm>(*this, "norm", make, spec.norm);
}

at::Tensor Encoder::forward(at::Tensor stream, const Sight& sight) const {
  for (size_t i = 0; i < layers_.size(); ++i) {
    const csx::Scope scope(fmt::format("layers.{}", i));
    stream = layers_[i]->forward(stream, sight);
  }
  return norm_ ? norm_->forward(stream) : stream;
}

DecoderLayer::DecoderLayer(Initializer& make, const LayerSpec& spec, const DecoderForm& form)
    : Layer(spec),
      isParallel_(form.isParallel),
      attention_(addModule<Attention>(*this, "self_attn", make, spec.attention)) {
  const auto norm = [&](const std::string& name) { return addModule<Norm>(*this, name, make, spec.norm); };
  attentionNorm_ = norm("norm1");
  if (!form.sharesNorm) feedForwardNorm_ = norm("norm3");
  if (form.isSandwich) {
    afterAttention_ = norm("norm1_post");
    afterFeedForward_ = norm("norm3_post");
  }
  if (form.attendsToMemory) {
    memoryAttention_ = addModule<Attention>(*this, "multihead_attn", make, spec.attention);
    memoryNorm_ = norm("norm2");
  }
  if (form.experts.isOn()) {
    experts_ = addModule<Experts>(*this, "ffn", make, form.experts, spec.feedForward);
  } else {
    feedForward_ = addModule<FeedForward>(*this, "ffn.ffn", make, spec.feedForward);
  }
}

at::Tensor DecoderLayer::forward(at::Tensor stream, const Sight& sight, std::vector<Routing>& routings,
                                 const Memory& memory) const {
  const auto attend = [&](const at::Tensor& x) {
    const csx::Scope scope("self_attn");
    return attention_->forward(x, x, sight);
  };
  const auto feed = [&](const at::Tensor& x) {
    const csx::Scope scope("ffn");
    return experts_ ? experts_->forward(x, routings) : feedForward_->forward(x);
  };
  if (isParallel_) {
    const at::Tensor normed = attentionNorm_->forward(stream);
    const at::Tensor attended = stream + dropped(attend(normed));
    return attended + dropped(feed(feedForwardNorm_ ? feedForwardNorm_->forward(stream) : normed));
  }
  if (afterAttention_) {
    stream = stream + afterAttention_->forward(dropped(attend(attentionNorm_->forward(stream))));
    return stream + afterFeedForward_->forward(dropped(feed(feedForwardNorm_->forward(stream))));
  }
  stream = withPart(stream, *attentionNorm_, attend);
  if (memoryAttention_)
    stream = withPart(stream, *memoryNorm_, [&](const at::Tensor& x) {
      const csx::Scope scope("multihead_attn");
      return memoryAttention_->forward(x, memory.states, memory.sight);
    });
  return withPart(stream, *feedForwardNorm_, feed);
}

}  // namespace waferloom::zoo
