#include "trainer/step/scheduler.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/where.h>
#include <fmt/format.h>

#include <map>
#include <ranges>

namespace waferloom {
namespace {

constexpr const char* kScaledRate = "ScalePerParamLR";

struct SchedulerName {
  std::string stem;
  Scheduler::Target target;
};

const std::map<std::string, SchedulerName>& schedulerNames() {
  static const auto kNames = [] {
    std::vector<std::string> stems = {"Chained", "PiecewiseConstant", "Sequential"};
    for (const SchedulerRule& rule : schedulerRules()) stems.push_back(rule.stem);
    std::map<std::string, SchedulerName> names = {{"ChainedScheduler", {"Chained", Scheduler::Target::Rate}},
                                                  {kScaledRate, {"ScalePerParam", Scheduler::Target::Rate}}};
    for (const std::string& stem : stems) {
      names[stem.ends_with("WarmRestarts") ? stem : stem + "LR"] = {stem, Scheduler::Target::Rate};
      names[stem + "WD"] = {stem, Scheduler::Target::WeightDecay};
    }
    return names;
  }();
  return kNames;
}

Settings withOneEntry(const std::string& key, const Settings& value) { return Settings::object({{key, value}}); }

}  // namespace

Scheduler::Scheduler(const std::string& name, const Settings& arguments)
    : Scheduler(YamlValue::fromSettings(withOneEntry(name, arguments), ""), 0) {}

Scheduler::Scheduler(Formula formula, Target target, std::set<std::string> tags)
    : name_("a formula"), target_(target), tags_(std::move(tags)), formula_(std::move(formula)) {}

Scheduler::Scheduler(const YamlValue& config, int depth) {
  if (constexpr int kDeepest = 4; depth > kDeepest) config.invalid("schedulers are nested too deeply");
  const auto [spelling, given] = config.onlyEntry();
  const auto names = std::views::keys(schedulerNames());
  name_ = given.nameAmong(spelling, {names.begin(), names.end()}, {"ScalePerParamWD"});
  const std::string& stem = schedulerNames().at(name_).stem;
  target_ = schedulerNames().at(name_).target;

  YamlMap arguments(given);
  if (name_ == kScaledRate) {
    // A group's factor applies under every scheduler, so this one adds nothing to the one that it holds.
    readParts(arguments.require("scheduler"), depth);
    if (parts_.size() > 1) given.invalid("takes one scheduler");
    *this = Scheduler(parts_.front());
    isWrapped_ = true;
  } else if (stem == "Sequential") {
    readSequence(arguments, arguments.require("schedulers"), depth);
  } else if (stem == "PiecewiseConstant") {
    readPieces(arguments, depth);
  } else if (stem == "Chained") {
    readParts(arguments.require("schedulers"), depth);
    requireRatios(arguments.require("schedulers"));
  } else {
    readFormula(arguments, *std::ranges::find(schedulerRules(), stem, &SchedulerRule::stem));
  }
  for (const YamlValue& tag : arguments.list("param_group_tags")) tags_.insert(tag.text());
  for (const Scheduler& part : parts_) {
    if (tags_.empty()) tags_ = parts_.front().tags_;
    if (!part.tags_.empty() && part.tags_ != tags_)
      given.invalid("its parts must all have its param_group_tags, or none");
  }
  arguments.finish();
}

std::string Scheduler::spelled(const std::string& argumentOfRates) const {
  static const std::map<std::string, std::string> kOfWeightDecay = {
      {"learning_rate", "val"},         {"learning_rates", "vals"}, {"initial_learning_rate", "initial_val"},
      {"end_learning_rate", "end_val"}, {"base_lr", "base_val"},    {"max_lr", "max_val"}};
  const auto other = kOfWeightDecay.find(argumentOfRates);
  return target_ == Target::WeightDecay && other != kOfWeightDecay.end() ? other->second : argumentOfRates;
}

int64_t Scheduler::startOfPart(size_t index) const {
  return isSequence() && index > 0 ? settings_["milestones"][index - 1].get<int64_t>() : 0;
}

std::optional<int64_t> Scheduler::length() const {
  if (isSequence()) {
    const std::optional<int64_t> last = parts_.back().length();
    return last ? std::optional(startOfPart(parts_.size() - 1) + *last) : std::nullopt;
  }
  const Settings total = settings_.value("total_iters", Settings());
  return total.is_null() ? std::nullopt : std::optional(total.get<int64_t>());
}

void Scheduler::readFormula(YamlMap& arguments, const SchedulerRule& rule) {
  Settings ofRates;
  for (Argument argument : rule.arguments) {
    const std::string name = std::exchange(argument.name, spelled(argument.name));
    ofRates[name] = settings_[argument.name] = readArguments(arguments, {argument}).front();
  }
  // Any scheduler may say how long it lasts in a sequence.
  settings_.update(readArguments(arguments, {Argument::count("total_iters", std::make_optional<Settings>())}));
  if (settings_.value("cycle", false)) arguments.acceptWithoutEffect({"cycle"}, "here, as in Model Zoo");
  if (rule.stem == "Cyclic") {
    arguments.acceptWithoutEffect({"scale_mode"}, "here, as in Model Zoo");
    if (Settings& down = settings_["step_size_down"]; down.is_null())
      ofRates["step_size_down"] = down = ofRates["step_size_up"];
  }
  formula_ = std::bind_front(rule.value, ofRates);
}

void Scheduler::readParts(const YamlValue& list, int depth) {
  for (const YamlValue& item : list.items()) {
    parts_.push_back({item, depth + 1});
    if (parts_.back().target_ != target_) item.invalid(fmt::format("sets another quantity than {} does", name_));
  }
  if (parts_.empty()) list.invalid("needs at least one scheduler");
}

void Scheduler::readSequence(YamlMap& arguments, const YamlValue& list, int depth) {
  readParts(list, depth);
  const std::optional<YamlValue> given = arguments.find("milestones");
  Settings& milestones = settings_["milestones"] = given ? readMilestones(*given) : Settings::array();
  if (given && milestones.size() + 1 != parts_.size())
    given->invalid(fmt::format("needs {} entries, one less than there are parts", parts_.size() - 1));
  int64_t start = 0;
  for (size_t i = 0; i + 1 < parts_.size(); start = milestones[i++]) {
    const std::optional<int64_t> steps = parts_[i].length();
    if (!given && !steps) list.items()[i].invalid("needs total_iters, since another scheduler follows it");
    if (!given) milestones.push_back(start + *steps);
    if (given && steps && milestones[i] != start + *steps)
      given->invalid(fmt::format("says {}, but total_iters add up to {}", milestones[i].dump(), start + *steps));
  }
}

/// Model Zoo stores it as a sequence of constants, and so it is one here.
void Scheduler::readPieces(YamlMap& arguments, int depth) {
  const std::string suffix = target_ == Target::Rate ? "LR" : "WD";
  const YamlValue values = arguments.require(spelled("learning_rates"));
  std::vector<YamlValue> constants;
  for (const YamlValue& value : values.items())
    constants.push_back(value.mappingOf({{"Constant" + suffix, value.mappingOf({{spelled("learning_rate"), value}})}}));
  arguments.require("milestones");
  name_ = "Sequential" + suffix;
  readSequence(arguments, values.listOf(constants), depth);
  for (size_t i = 0; i + 1 < parts_.size(); ++i)
    parts_[i].settings_["total_iters"] = startOfPart(i + 1) - startOfPart(i);
}

void Scheduler::requireRatios(const YamlValue& list) const {
  for (size_t i = 1; i < parts_.size(); ++i)
    if (parts_[i].settings_.value(spelled("initial_learning_rate"), 0.0) == 0)
      list.items()[i].invalid(fmt::format("needs an {} above 0, since the chain takes its values as ratios to that",
                                          spelled("initial_learning_rate")));
}

at::Tensor Scheduler::valueAt(const at::Tensor& step) const {
  if (formula_) return formula_(step);
  at::Tensor value = parts_.front().valueAt(step);
  for (size_t i = 1; i < parts_.size(); ++i) {
    if (isSequence()) {
      const int64_t start = startOfPart(i);
      value = at::where(step >= start, parts_[i].valueAt((step - start).clamp_min(0)), value);
    } else {
      value = value * parts_[i].valueAt(step) / parts_[i].settings_[spelled("initial_learning_rate")].get<double>();
    }
  }
  return value;
}

State Scheduler::state(int64_t step, const std::vector<double>& groupScales) const {
  const State stepsDone(at::full({}, step, at::kLong));
  State state(parts_.empty() ? settings_ : Settings::object());
  state.set("_kind", State(Settings(name_)));
  state.set("last_epoch", stepsDone);
  State::List parts;
  for (size_t i = 0; i < parts_.size(); ++i)
    parts.push_back(parts_[i].state(std::max<int64_t>(0, step - startOfPart(i))));
  if (isSequence()) state.set("_milestones", State(settings_["milestones"]));
  if (!parts.empty()) state.set("_schedulers", State(std::move(parts)));

  // Model Zoo wraps a scheduler in ScalePerParamLR unasked once a group has a factor.
  const bool isScaled = target_ == Target::Rate && std::ranges::count(groupScales, 1) != std::ssize(groupScales);
  if (!isWrapped_ && !isScaled) return state;
  State wrapper(groupScales.empty() ? Settings::object() : withOneEntry("lr_adjustment_scalars", groupScales));
  wrapper.set("last_epoch", stepsDone);
  wrapper.set("_scheduler", std::move(state));
  return wrapper;
}

std::optional<Settings> Scheduler::configFrom(const Settings& stored) const {
  if (stored.contains("_scheduler")) return configFrom(stored["_scheduler"]);
  if (!stored.is_object() || stored.value("_kind", Settings(name_)) != name_) return std::nullopt;
  const Settings storedParts = stored.value("_schedulers", Settings::array());
  if (!storedParts.is_array() || storedParts.size() != parts_.size()) return std::nullopt;
  Settings arguments = Settings::object();
  for (const auto& [key, own] : settings_.items()) {
    const std::string storedKey = parts_.empty() ? key : "_" + key;
    if (!stored.contains(storedKey)) return std::nullopt;
    arguments[key] = stored[storedKey];
  }
  for (size_t i = 0; i < parts_.size(); ++i) {
    const std::optional<Settings> part = parts_[i].configFrom(storedParts[i]);
    if (!part) return std::nullopt;
    arguments["schedulers"].push_back(*part);
  }
  if (!tags_.empty()) arguments["param_group_tags"] = tags_;
  const Settings config = withOneEntry(name_, arguments);
  return isWrapped_ ? withOneEntry(kScaledRate, withOneEntry("scheduler", config)) : config;
}

}  // namespace waferloom
