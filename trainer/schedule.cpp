#include "trainer/schedule.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/where.h>
#include <fmt/ranges.h>

#include <numbers>

namespace waferloom {
namespace {

/// How much of the way from the end rate back to the initial one is left, given the fraction of steps done.
using Curve = at::Tensor (*)(const at::Tensor&);

at::Tensor straightLine(const at::Tensor& done) { return -done.clamp_max(1) + 1; }
at::Tensor cosineWave(const at::Tensor& done) { return ((done * std::numbers::pi).cos() + 1) / 2; }
at::Tensor halfCosine(const at::Tensor& done) { return cosineWave(done.clamp_max(1)); }

Schedule between(double initial, double end, int64_t steps, Curve curve) {
  return {[=](const at::Tensor& step) { return curve(step / steps) * (initial - end) + end; }, steps};
}

double requireRate(YamlMap& arguments, const std::string& key) {
  return arguments.require(key).number(Bounds::nonNegative());
}

Schedule readDecay(YamlMap& arguments, Curve curve) {
  const double initial = requireRate(arguments, "initial_learning_rate");
  const double end = requireRate(arguments, "end_learning_rate");
  return between(initial, end, arguments.require("total_iters").integer(), curve);
}

Schedule readAnnealing(YamlMap& arguments) {
  const double initial = requireRate(arguments, "initial_learning_rate");
  const int64_t halfPeriod = arguments.require("T_max").integer();
  return {between(initial, arguments.number("eta_min", 0, Bounds::nonNegative()), halfPeriod, cosineWave).rate};
}

Schedule readConstant(YamlMap& arguments) {
  Schedule schedule = constantSchedule(requireRate(arguments, "learning_rate"));
  if (const std::optional<YamlValue> length = arguments.find("total_iters")) schedule.length = length->integer();
  return schedule;
}

/// `next` takes over at step `milestone`, counting from zero again.
Schedule followedBy(const Schedule& first, int64_t milestone, const Schedule& next) {
  return {[=](const at::Tensor& step) {
            const at::Tensor before = first.rate(step);
            return at::where(step >= milestone, next.rate(step - milestone), before);
          },
          next.length ? std::optional(milestone + *next.length) : std::nullopt};
}

Schedule readSequence(YamlMap& arguments, int depth);

Schedule readNested(const YamlValue& config, int depth) {
  if (constexpr int kDeepest = 4; depth > kDeepest) config.invalid("schedulers are nested too deeply");
  const auto [spelling, value] = config.onlyEntry();
  const std::string name =
      value.nameAmong(spelling, {"ConstantLR", "LinearLR", "CosineDecayLR", "CosineAnnealingLR", "SequentialLR"},
                      {"PolynomialLR", "ExponentialLR", "InverseExponentialTimeDecayLR", "InverseSquareRootDecayLR",
                       "StepLR", "MultiStepLR", "MultiplicativeLR", "PiecewiseConstantLR", "CyclicLR", "OneCycleLR",
                       "CosineAnnealingWarmRestarts", "LambdaLR", "ChainedScheduler", "ChainedLR", "ScalePerParamLR",
                       "ConstantWD", "LinearWD", "CosineDecayWD", "SequentialWD"});
  YamlMap arguments(value);
  arguments.refuse({"param_group_tags"});
  Schedule schedule;
  if (name == "ConstantLR") schedule = readConstant(arguments);
  if (name == "CosineDecayLR") schedule = readDecay(arguments, halfCosine);
  if (name == "CosineAnnealingLR") schedule = readAnnealing(arguments);
  if (name == "SequentialLR") schedule = readSequence(arguments, depth);
  if (name == "LinearLR") {
    arguments.acceptWithoutEffect({"cycle"});
    schedule = readDecay(arguments, straightLine);
  }
  arguments.finish();
  return schedule;
}

Schedule readSequence(YamlMap& arguments, int depth) {
  const YamlValue list = arguments.require("schedulers");
  const std::vector<YamlValue> parts = list.items();
  if (parts.empty()) list.invalid("needs at least one scheduler");
  std::vector<int64_t> given;
  const std::optional<YamlValue> milestones = arguments.find("milestones");
  if (milestones) {
    for (const YamlValue& milestone : milestones->items())
      given.push_back(milestone.integer(given.empty() ? 1 : given.back() + 1));
    if (given.size() + 1 != parts.size()) milestones->invalid(fmt::format("needs {} entries", parts.size() - 1));
  }
  Schedule sequence = readNested(parts.front(), depth + 1);
  for (size_t i = 1; i < parts.size(); ++i) {
    const std::optional<int64_t> milestone = milestones ? given[i - 1] : sequence.length;
    if (!milestone) parts[i - 1].invalid("needs total_iters, since another scheduler follows it");
    if (milestones && sequence.length && sequence.length != milestone)
      milestones->invalid(fmt::format("says {}, but total_iters add up to {}", *milestone, *sequence.length));
    sequence = followedBy(sequence, *milestone, readNested(parts[i], depth + 1));
  }
  return sequence;
}

}  // namespace

Schedule constantSchedule(double rate) {
  return {[=](const at::Tensor& step) { return at::full_like(step, rate); }};
}

Schedule readSchedule(const YamlValue& config) { return readNested(config, 0); }

}  // namespace waferloom
