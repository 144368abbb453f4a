#include "zoo/models/experts.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace waferloom::zoo {

void ExpertsConfig::check() {
  require(!isOn() || chosen <= count, {"top_k", "num_experts"},
          fmt::format("top_k ({}) must be at most num_experts ({})", chosen, count));
  if (!isSound({"num_experts"})) return;
  if (!isOn()) {
    noteWithoutEffect({"top_k", "num_shared_experts", "load_balancing_loss_coef", "null_expert_bias"},
                      "without several experts");
  } else if (!normalizes) {
    noteWithoutEffect({"null_expert_bias"}, "without expert_weighting_normalization");
  }
}

Experts::Experts(Initializer& make, const ExpertsConfig& config, const FeedForwardSpec& each)
    : config_(config),
      router_(addModule<Linear>(*this, "gate", make, each.widening, each.width, config.count, config.routerHasBias)) {
  for (int64_t i = 0; i < config.count; ++i)
    routed_.push_back(addModule<FeedForward>(*this, fmt::format("experts.experts.{}", i), make, each));
  for (int64_t i = 0; i < config.sharedCount; ++i)
    shared_.push_back(addModule<FeedForward>(*this, fmt::format("experts.shared_experts.{}.ffn", i), make, each));
}

Routing Experts::route(const at::Tensor& input) const {
  const c10::impl::ExcludeDispatchKeyGuard wide(config_.routesInFloat32 ? c10::autocast_dispatch_keyset
                                                                        : c10::DispatchKeySet());
  const at::Tensor probabilities = router_->forward(input.to(at::kFloat)).softmax(-1);
  at::Tensor isChosen = at::zeros_like(probabilities, at::kBool);
  for (int64_t i = 0; i < config_.chosen; ++i) {
    const at::Tensor best = probabilities.detach().masked_fill(isChosen, -1).argmax(-1, /*keepdim=*/true);
    isChosen = isChosen | (best == indicesUpTo(config_.count, best));
  }
  return {probabilities, isChosen};
}

at::Tensor Experts::forward(const at::Tensor& input, std::vector<Routing>& routings) const {
  const Routing& routing = routings.emplace_back(route(input));
  at::Tensor weights = routing.probabilities * routing.isChosen;
  if (config_.normalizes) weights = weights / (weights.sum(-1, /*keepdim=*/true) + config_.nullBias);
  at::Tensor output;
  const auto add = [&](const at::Tensor& term) { output = output.defined() ? output + term : term; };
  for (int64_t i = 0; i < config_.count; ++i) add(routed_[i]->forward(input) * weights.narrow(-1, i, 1));
  for (const std::shared_ptr<FeedForward>& expert : shared_) add(expert->forward(input));
  return output;
}

at::Tensor imbalanceOf(const std::vector<Routing>& layers, const at::Tensor& counted) {
  const at::Tensor shares = (counted / counted.sum(1, /*keepdim=*/true).clamp_min(1)).unsqueeze(2) / std::ssize(layers);
  const auto meanOf = [&](at::Tensor Routing::* part) {
    at::Tensor sum = (layers.front().*part * shares).sum(1);
    for (const Routing& layer : std::span(layers).subspan(1)) sum = sum + (layer.*part * shares).sum(1);
    return sum;
  };
  const at::Tensor load = meanOf(&Routing::isChosen);
  return (load * meanOf(&Routing::probabilities)).mean() * (load.size(1) * load.size(1));
}

}  // namespace waferloom::zoo
