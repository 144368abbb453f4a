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
};

struct ParameterGroup {
  std::vector<Parameter> parameters;
  /// The optimizer's arguments, "lr" among them.
  Settings settings;
  std::set<std::string> tags;
  /// Multiplies the rate, scheduled or not.
  double rateScale = 1;
};

/// A choice of optimizer, not yet bound to a model. docs/optimizers.md lists the names and their arguments.
class Optimizer {
 public:
  /// As in `Optimizer("AdamW", {{"lr", 1e-3}, {"betas", {0.9, 0.95}}})`.
  explicit Optimizer(const std::string& name, const Settings& arguments = {});
  /// For a rule of your own.
  Optimizer(const OptimizerRule& rule, const Settings& arguments);
  /// From a config's `{Name: arguments}`.
  static Optimizer read(const YamlValue& config);

  const OptimizerRule& rule() const { return rule_; }
  /// The trainable parameters, each once and with fresh state, in the groups and the order that Model Zoo gives them.
  std::vector<ParameterGroup> groupParameters(const Model& model) const;
  /// A group's settings as a checkpoint has them, checked as those of a config are.
  Settings readGroupSettings(const YamlValue& stored) const;

 private:
  /// Parameters that a config picks by name.
  struct Selection {
    YamlValue place;
    std::vector<std::string> globs;
    std::string label;
    double rateScale = 1;
  };

  Optimizer(OptimizerRule rule, const YamlValue& given, std::optional<double> defaultRate);
  std::vector<Selection> rateSelections(const Model& model) const;

  OptimizerRule rule_;
  Settings settings_;
  std::vector<Selection> tags_;
  /// Their globs come from the model.
  std::vector<Selection> rateScales_;
};

}  // namespace waferloom
