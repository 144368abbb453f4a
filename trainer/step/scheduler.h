#pragma once

#include <array>
#include <set>

#include "trainer/step/scheduler_rules.h"
#include "trainer/storage/state.h"

namespace waferloom {

struct SchedulerConfig;

/// Sets the learning rate or the weight decay of parameter groups, from the number of updates already done.
/// docs/optimizers.md lists the names and their arguments.
class Scheduler {
 public:
  enum class Target : unsigned char { Rate, WeightDecay };
  static constexpr std::array kTargets = {Target::Rate, Target::WeightDecay};
  /// On float32 scalars, in ATen ops.
  using Formula = std::function<at::Tensor(const at::Tensor& step)>;

  /// As in `Scheduler("StepLR", {{"initial_learning_rate", 0.1}, {"step_size", 100}, {"gamma", 0.5}})`.
  Scheduler(const std::string& name, const Settings& arguments);
  /// For a formula of your own. Without tags it sets every group.
  explicit Scheduler(Formula formula, Target target = Target::Rate, std::set<std::string> tags = {});
  /// From a config's `{Name: arguments}`.
  static Scheduler read(const YamlValue& config);

  const std::string& name() const { return name_; }
  Target target() const { return target_; }
  const std::set<std::string>& tags() const { return tags_; }
  at::Tensor valueAt(const at::Tensor& step) const;

  /// As Model Zoo stores it once `step` updates are done. `groupScales` has the factor on each group's rate.
  State state(int64_t step, const std::vector<double>& groupScales = {}) const;
  /// The config of this scheduler with the settings of a stored one. Absent if that is of another kind.
  std::optional<Settings> configFrom(const Settings& stored) const;

 private:
  Scheduler(std::string name, const SchedulerConfig& config);
  bool isSequence() const { return !parts_.empty() && settings_.contains("milestones"); }
  int64_t startOfPart(size_t index) const;
  std::optional<int64_t> length() const;

  void takeParts(const SchedulerConfig& config);
  void takePieces(const SchedulerConfig& config);
  void arrangeInSequence(const SchedulerConfig& config);
  void requireRatios(const YamlValue& list) const;

  std::string name_;
  Target target_ = Target::Rate;
  std::set<std::string> tags_;
  /// In a ScalePerParamLR, which shows only in a checkpoint.
  bool isWrapped_ = false;
  /// Under the names that a config has for them. A sequence has "milestones".
  Settings settings_ = Settings::object();
  /// A scheduler has a formula, or parts that follow one another, or parts that are multiplied.
  Formula formula_;
  std::vector<Scheduler> parts_;
};

}  // namespace waferloom
