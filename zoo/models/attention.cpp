#include "zoo/models/attention.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/where.h>

namespace waferloom::zoo {

at::Tensor distancesBack(int64_t length, const at::Tensor& like) {
  const at::Tensor places = indicesUpTo(length, like);
  return places.unsqueeze(1) - places;
}

Sight Sight::limitedTo(const at::Tensor& visible) const {
  if (!bias.defined() || !bias.requires_grad()) return withMasked(visible);
  return {bias, /*isCausal=*/false, rotation, limit.defined() ? limit & visible : visible};
}

Sight Sight::withMasked(const at::Tensor& visible) const {
  const at::Tensor kept = bias.defined() ? bias : visible.new_zeros({}, at::kFloat);
  return {at::where(visible, kept, -std::numeric_limits<double>::infinity()), /*isCausal=*/false, rotation};
}

Sight Sight::withoutPadding(const at::Tensor& mask) const {
  return limitedTo((mask != 0).view({mask.size(0), 1, 1, -1}));
}

Sight Sight::causal(int64_t length, const at::Tensor& like) const {
  return bias.defined() ? limitedTo(distancesBack(length, like) >= 0) : Sight{{}, /*isCausal=*/true, rotation};
}

Attention::Attention(Initializer& make, AttentionSpec spec) : spec_(std::move(spec)) {
  const auto projection = [&](const std::string& name, const Distribution& distribution, int64_t heads) {
    return addModule<Linear>(*this, name, make, distribution, spec_.width, heads * spec_.headSize,
                             spec_.hasProjectionBias);
  };
  query_ = projection("proj_q_dense_layer", spec_.query, spec_.heads);
  key_ = projection("proj_k_dense_layer", spec_.keyAndValue, spec_.keyGroups);
  value_ = projection("proj_v_dense_layer", spec_.keyAndValue, spec_.keyGroups);
  output_ = addModule<Linear>(*this, "proj_output_dense_layer", make, spec_.output, spec_.heads * spec_.headSize,
                              spec_.width, spec_.hasOutputBias);
}

at::Tensor Attention::forward(const at::Tensor& input, const at::Tensor& memory, const Sight& sight) const {
  const auto heads = [&](const Linear& projection, const at::Tensor& source) {
    return projection.forward(source).unflatten(2, {-1, spec_.headSize}).transpose(1, 2);
  };
  const auto turned = [&](const at::Tensor& x) { return sight.rotation ? sight.rotation->apply(x) : x; };
  const auto forEachHead = [&](const at::Tensor& groups) {
    const int64_t sharing = spec_.heads / spec_.keyGroups;
    return sharing == 1 ? groups : groups.unsqueeze(2).expand({-1, -1, sharing, -1, -1}).flatten(1, 2);
  };
  const at::Tensor queries = turned(heads(*query_, input));
  const at::Tensor keys = forEachHead(turned(heads(*key_, memory)));
  const at::Tensor values = forEachHead(heads(*value_, memory));
  return output_->forward(mix(queries, keys, values, sight).transpose(1, 2).flatten(2));
}

at::Tensor Attention::mix(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                          const Sight& sight) const {
  if (sight.limit.defined()) return mix(queries, keys, values, sight.withMasked(sight.limit));
  const double dropout = is_training() ? spec_.dropout : 0;
  if (!spec_.softCap)
    return at::scaled_dot_product_attention(queries, keys, values,
                                            sight.bias.defined() ? std::optional(sight.bias) : std::nullopt, dropout,
                                            sight.isCausal, spec_.scale);
  const double cap = *spec_.softCap;
  at::Tensor scores = (queries.matmul(keys.transpose(2, 3)) * (spec_.scale / cap)).tanh() * cap;
  const at::Tensor bias = sight.isCausal ? sight.limitedTo(distancesBack(keys.size(2), keys) >= 0).bias : sight.bias;
  if (bias.defined()) scores = scores + bias;
  return at::dropout(scores.softmax(-1), dropout, is_training()).matmul(values);
}

}  // namespace waferloom::zoo
