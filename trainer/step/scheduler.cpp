#include "trainer/step/scheduler.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/where.h>
#include <fmt/format.h>

#include "trainer/step/scheduler_config.h"

namespace waferloom {
namespace {

constexpr const char* kScaledRate = "ScalePerParamLR";

Settings withOneEntry(const std::string& key, const Settings& value) { return Settings::object({{key, value}}); }

}  // namespace

Scheduler::Scheduler(const std::string& name, const Settings& arguments)
    : Scheduler(read(YamlValue::fromSettings(withOneEntry(name, arguments), ""))) {}

Scheduler::Scheduler(Formula formula, Target target, std::set<std::string> tags)
    : name_("a formula"), target_(target), tags_(std::move(tags)), formula_(std::move(formula)) {}

Scheduler Scheduler::read(const YamlValue& config) {
  // Refuses an anchor that holds itself.
  config.toSettings();
  const auto [name, arguments] = schedulerRegistry().named().read(config);
  return {name, *arguments};
}

Scheduler::Scheduler(std::string name, const SchedulerConfig& config)
    : name_(std::move(name)), target_(config.target), settings_(config.settings) {
  if (name_ == kScaledRate) {
    // A group's factor applies under every scheduler, so this one adds nothing to the one that it holds.
    if (config.parts.front().target_ != target_) config.placeOf("scheduler").invalid("must set the learning rate");
    *this = config.parts.front();
    isWrapped_ = true;
  } else if (config.rule != nullptr) {
    formula_ = std::bind_front(config.rule->value, config.settingsOfRule);
  } else if (config.stem == "PiecewiseConstant") {
    takePieces(config);
  } else {
    takeParts(config);
  }
  tags_.insert(config.tags.begin(), config.tags.end());
  for (const Scheduler& part : parts_) {
    if (tags_.empty()) tags_ = parts_.front().tags_;
    if (!part.tags_.empty() && part.tags_ != tags_)
      config.place().invalid("its parts must all have its param_group_tags, or none");
  }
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

void Scheduler::takeParts(const SchedulerConfig& config) {
  parts_ = config.parts;
  const YamlValue list = config.placeOf("schedulers");
  for (size_t i = 0; i < parts_.size(); ++i)
    if (parts_[i].target_ != target_) list.items()[i].invalid(fmt::format("sets another quantity than {} does", name_));
  config.stem == "Sequential" ? arrangeInSequence(config) : requireRatios(list);
}

/// Model Zoo stores it as a sequence of constants, and so it is one here.
void Scheduler::takePieces(const SchedulerConfig& config) {
  const std::string suffix = target_ == Target::Rate ? "LR" : "WD";
  name_ = "Sequential" + suffix;
  for (const double value : config.pieces)
    parts_.emplace_back("Constant" + suffix, withOneEntry(spelledFor(target_, "learning_rate"), value));
  arrangeInSequence(config);
  for (size_t i = 0; i + 1 < parts_.size(); ++i)
    parts_[i].settings_["total_iters"] = startOfPart(i + 1) - startOfPart(i);
}

void Scheduler::arrangeInSequence(const SchedulerConfig& config) {
  const std::optional<YamlValue> given = config.given("milestones");
  Settings& milestones = settings_["milestones"] = given ? config.milestones : Settings::array();
  if (given && milestones.size() + 1 != parts_.size())
    given->invalid(fmt::format("needs {} entries, one less than there are parts", std::ssize(parts_) - 1));
  int64_t start = 0;
  for (size_t i = 0; i + 1 < parts_.size(); start = milestones[i++]) {
    const std::optional<int64_t> steps = parts_[i].length();
    if (!given && !steps)
      config.placeOf("schedulers").items()[i].invalid("needs total_iters, since another scheduler follows it");
    if (!given) milestones.push_back(start + *steps);
    if (given && steps && milestones[i] != start + *steps)
      given->invalid(fmt::format("says {}, but total_iters add up to {}", milestones[i].dump(), start + *steps));
  }
}

void Scheduler::requireRatios(const YamlValue& list) const {
  const std::string first = spelledFor(target_, "initial_learning_rate");
  for (size_t i = 1; i < parts_.size(); ++i)
    if (parts_[i].settings_.value(first, 0.0) == 0)
      list.items()[i].invalid(
          fmt::format("needs an {} above 0, since the chain takes its values as ratios to that", first));
}

at::Tensor Scheduler::valueAt(const at::Tensor& step) const {
  if (formula_) return formula_(step);
  at::Tensor value = parts_.front().valueAt(step);
  for (size_t i = 1; i < parts_.size(); ++i) {
    if (isSequence()) {
      const int64_t start = startOfPart(i);
      value = at::where(step >= start, parts_[i].valueAt((step - start).clamp_min(0)), value);
    } else {
      value = value * parts_[i].valueAt(step) /
              parts_[i].settings_[spelledFor(target_, "initial_learning_rate")].get<double>();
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
