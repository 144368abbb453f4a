#include "trainer/step/scheduler_config.h"

#include <map>

namespace waferloom {

SchedulerConfig::SchedulerConfig(const Source& source, std::string ownStem, Scheduler::Target ownTarget)
    : ArgumentsConfig(source), stem(std::move(ownStem)), target(ownTarget) {
  const auto someSchedulers =
      types::listOf(schedulerType()).where("not empty", [](const auto& list) { return !list.empty(); });
  if (stem == "ScalePerParam") {
    parts = field("scheduler", someSchedulers, kRequired, "The one whose values are scaled");
  } else if (stem == "Sequential" || stem == "Chained") {
    parts = field("schedulers", someSchedulers, kRequired, "Its parts");
    if (stem == "Sequential") milestones = argument({"milestones", milestonesType(), Settings()});
  } else if (stem == "PiecewiseConstant") {
    pieces = field(spelledFor(target, "learning_rates"), types::listOf(types::nonNegative()), kRequired, "The values");
    milestones = argument({"milestones", milestonesType()});
  } else {
    declareFormula();
  }
  tags = field("param_group_tags", types::listOf(types::text()), kUnset, "Limits it to the groups with these tags")
             .value_or(Keys());
}

void SchedulerConfig::declareFormula() {
  rule = &*std::ranges::find(schedulerRules(), stem, &SchedulerRule::stem);
  for (Argument declared : rule->arguments) {
    const std::string name = std::exchange(declared.name, spelledFor(target, declared.name));
    settingsOfRule[name] = settings[declared.name] = argument(declared);
  }
  // Any scheduler may say how long it lasts in a sequence.
  if (!settings.contains("total_iters")) settings["total_iters"] = argument(Argument::count("total_iters", kUnset));
  if (stem != "Cyclic") return;
  withoutEffect({"scale_mode"}, "here, as in Model Zoo");
  if (Settings& down = settings["step_size_down"]; down.is_null())
    settingsOfRule["step_size_down"] = down = settings["step_size_up"];
}

void SchedulerConfig::check() {
  if (settings.value("cycle", false)) noteWithoutEffect({"cycle"}, "here, as in Model Zoo");
  require(stem != "ScalePerParam" || parts.size() == 1, {"scheduler"}, "takes one scheduler");
}

const Registry<SchedulerConfig>& schedulerRegistry() {
  static const auto kRegistry = [] {
    using Target = Scheduler::Target;
    Registry<SchedulerConfig> registry("scheduler", {"ScalePerParamWD"});
    std::vector<std::string> stems = {"Sequential", "Chained", "PiecewiseConstant"};
    for (const SchedulerRule& rule : schedulerRules()) stems.push_back(rule.stem);
    for (const std::string& stem : stems) {
      Keys names = {stem.ends_with("WarmRestarts") ? stem : stem + "LR"};
      if (stem == "Chained") names.emplace_back("ChainedScheduler");
      registry.add<SchedulerConfig>(names, "Sets the learning rate", stem, Target::Rate);
      registry.add<SchedulerConfig>({stem + "WD"}, "Sets the weight decay", stem, Target::WeightDecay);
    }
    registry.add<SchedulerConfig>({"ScalePerParamLR"}, "Applies each group's factor, as every scheduler does here",
                                  std::string("ScalePerParam"), Target::Rate);
    return registry;
  }();
  return kRegistry;
}

Type<Scheduler> schedulerType() { return {Scheduler::read, types::definedAs("scheduler")}; }

std::string spelledFor(Scheduler::Target target, const std::string& argumentOfRates) {
  static const std::map<std::string, std::string> kOfWeightDecay = {
      {"learning_rate", "val"},         {"learning_rates", "vals"}, {"initial_learning_rate", "initial_val"},
      {"end_learning_rate", "end_val"}, {"base_lr", "base_val"},    {"max_lr", "max_val"}};
  const auto other = kOfWeightDecay.find(argumentOfRates);
  return target == Scheduler::Target::WeightDecay && other != kOfWeightDecay.end() ? other->second : argumentOfRates;
}

}  // namespace waferloom
