// A mixture of experts. Shapes are static, so every expert is traced on every token, and those not chosen get a weight
// of 0. The wafer skips those; see `Model::routedShareOf`.
#pragma once

#include "zoo/models/layers.h"

namespace waferloom::zoo {

struct ExpertsConfig : Config {
  using Config::Config;
  int64_t count =
      field("num_experts", types::integer(0, 1024), 0, "Feed-forward networks in each layer. 0 or 1 is a plain one");
  int64_t chosen = field("top_k", types::integer(1, 1024), 1, "Those that each token uses");
  int64_t sharedCount =
      field("num_shared_experts", types::integer(0, 1024).orNull(0), 0, "Further ones that every token uses");
  double balanceWeight =
      field("load_balancing_loss_coef", types::nonNegative(), 0, "Of the loss that spreads tokens evenly");
  bool normalizes =
      field("expert_weighting_normalization", types::boolean(), true, "Divides the chosen weights by their sum");
  double nullBias = field("null_expert_bias", types::nonNegative(), 0, "Is added to that sum");
  bool routesInFloat32 = field("router_fp32", types::boolean(), true, "Also under mixed precision");
  bool routerHasBias = field("router_use_bias", types::boolean(), false, "The router adds a bias");
  std::string routing =
      field("routing_algorithm", types::oneOf({"learned"}, {"hash", "uniform"}), "learned", "How experts are chosen");
  std::string selection =
      field("router_selection_nonlinearity", softmaxOnly(), "softmax", "Turns the router's scores into a choice");
  std::string weighting = field("expert_weighting_nonlinearity", softmaxOnly(), "softmax", "And into weights");
  std::string layout = field("moe_implementation", types::oneOf({"functional"}, {"optimized"}), "functional",
                             "Each expert has matrices of its own");

  bool isOn() const { return count > 1; }

 protected:
  void check() override;

 private:
  static Type<std::string> softmaxOnly() { return types::oneOf({"softmax"}, {"sigmoid", "sinkhorn"}); }
};

/// What one layer's router did. Both are [batch, length, experts].
struct Routing {
  at::Tensor probabilities;
  at::Tensor isChosen;
};

class Experts : public torch::nn::Module {
 public:
  Experts(Initializer& make, const ExpertsConfig& config, const FeedForwardSpec& each);
  /// Adds to `routings`.
  at::Tensor forward(const at::Tensor& input, std::vector<Routing>& routings) const;

 private:
  Routing route(const at::Tensor& input) const;

  ExpertsConfig config_;
  std::shared_ptr<Linear> router_;
  std::vector<std::shared_ptr<FeedForward>> routed_, shared_;
};

/// 1 if `top_k` is 1 and each sample's tokens are spread evenly. `counted` is [batch, length].
at::Tensor imbalanceOf(const std::vector<Routing>& layers, const at::Tensor& counted);

}  // namespace waferloom::zoo
