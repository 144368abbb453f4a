#pragma once

#include <set>

#include "trainer/step/model.h"
#include "trainer/step/optimizer_rules.h"

namespace waferloom {

struct Parameter {
  std::string name;
  at::Tensor value;
  /// The optimizer's.
  Tensors state;
  /// Under sparsity: true where a weight is kept.
  at::Tensor mask;

  /// The value, and the state that has an element for each of its own.
  std::vector<at::Tensor> elementwiseTensors() const;
};

struct ParameterGroup {
  std::vector<Parameter> parameters;
  /// The optimizer's arguments, "lr" among them.
  Settings settings;
  std::set<std::string> tags;
  /// Multiplies the rate, scheduled or not.
  double rateScale = 1;
};

struct TagConfig : Config {
  using Config::Config;
  Keys globs = field("params", types::listOf(types::text()), kRequired, "Globs on the names of parameters");
  std::string tag = field("tag", types::text(), kRequired, "For a scheduler's `param_group_tags`");
};

/// The arguments of any optimizer.
struct OptimizerConfig : ArgumentsConfig {
  OptimizerConfig(const Source& source, OptimizerRule rule, std::optional<double> defaultRate);

  OptimizerRule rule;
  /// "lr", and the rule's arguments.
  Settings settings;
  std::vector<TagConfig> tags;
  std::vector<std::pair<std::string, double>> rateScales;

 protected:
  void check() override;
};

const Registry<OptimizerConfig>& optimizerRegistry();

/// An optimizer that keeps its own state and schedule, as those of `torch.optim` do. Its ops run anew at each update.
struct HostOptimizer {
  std::function<void()> step;
  /// A step that changes nothing on the host, to be traced for the estimate.
  std::function<void()> rehearse;
};

/// A choice of optimizer, not yet bound to a model. docs/optimizers.md lists the names and their arguments.
class Optimizer {
 public:
  /// As in `Optimizer("AdamW", {{"lr", 1e-3}, {"betas", {0.9, 0.95}}})`.
  explicit Optimizer(const std::string& name, const Settings& arguments = {});
  /// For a rule of your own.
  Optimizer(const OptimizerRule& rule, const Settings& arguments);
  explicit Optimizer(OptimizerConfig config);
  explicit Optimizer(HostOptimizer host);
  /// From a config's `{Name: arguments}`.
  static Optimizer read(const YamlValue& config);

  /// In place of Model Zoo's groups. Their parameters need only their values, and others are not trained.
  void setGroups(std::vector<ParameterGroup> groups) { givenGroups_ = std::move(groups); }

  const OptimizerRule& rule() const { return config_.rule; }
  const OptimizerConfig& config() const { return config_; }
  /// Null for one that has a rule.
  const HostOptimizer* host() const { return host_ ? &*host_ : nullptr; }
  /// The trainable parameters, each once and with fresh state, in the groups and the order that Model Zoo gives them.
  std::vector<ParameterGroup> groupParameters(const Model& model) const;
  /// A group's settings as a checkpoint has them, checked as those of a config are.
  Settings readGroupSettings(const YamlValue& stored) const;

 private:
  /// Those that the config names, and then those that the model scales by itself.
  std::vector<RateGroup> scaledGroups(const Model& model) const;
  std::vector<ParameterGroup> completeGivenGroups(const Model& model) const;

  OptimizerConfig config_;
  std::optional<HostOptimizer> host_;
  std::optional<std::vector<ParameterGroup>> givenGroups_;
};

}  // namespace waferloom
