#include "trainer/step/scheduler_rules.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/where.h>

#include <numbers>

namespace waferloom {
namespace {

using at::Tensor;

double numberIn(const Settings& settings, const char* key) { return settings.at(key); }
double initialValue(const Settings& settings) { return numberIn(settings, "initial_learning_rate"); }

/// Half a step keeps the quotient's rounding off the whole numbers.
Tensor periodsDone(const Tensor& step, double period) { return ((step + 0.5) / period).floor(); }

// From `first` to `last` as `done` goes from 0 to 1. Both are exact at the end, where a rate may be tiny or zero.
Tensor alongLine(double first, double last, const Tensor& done) { return (1 - done) * (first - last) + last; }
Tensor alongCosine(double first, double last, const Tensor& done) {
  return ((done * std::numbers::pi).cos() + 1) * ((first - last) / 2) + last;
}

Tensor shareOfTotal(const Settings& settings, const Tensor& step) {
  return (step / numberIn(settings, "total_iters")).clamp_max(1);
}

Tensor polynomial(const Settings& settings, const Tensor& step) {
  const double last = settings["end_learning_rate"];
  return (1 - shareOfTotal(settings, step)).pow(settings.value("power", 1.0)) * (initialValue(settings) - last) + last;
}

Tensor decayPeriods(const Settings& settings, const Tensor& step) {
  const double period = settings["total_iters"];
  return settings["staircase"] ? periodsDone(step, period) : step / period;
}

Tensor multiStep(const Settings& settings, const Tensor& step) {
  double reached = initialValue(settings);
  Tensor value = at::full_like(step, reached);
  for (const int64_t milestone : settings["milestones"])
    value = value.masked_fill(step >= milestone, reached *= numberIn(settings, "gamma"));
  return value;
}

Tensor cyclic(const Settings& settings, const Tensor& step) {
  const double up = settings["step_size_up"];
  const double down = settings["step_size_down"];
  const Tensor cycles = periodsDone(step, up + down);
  const Tensor within = step - cycles * (up + down);
  Tensor height = (within / up).minimum((up + down - within) / down);
  if (settings["mode"] == "triangular2") height = height * at::pow(0.5, cycles);
  if (settings["mode"] == "exp_range") height = height * at::pow(numberIn(settings, "gamma"), step);
  const double base = settings["base_lr"];
  return height * (numberIn(settings, "max_lr") - base) + base;
}

/// It stays at its last value once the cycle is over.
Tensor oneCycle(const Settings& settings, const Tensor& step) {
  struct Corner {
    double step;
    double value;
  };
  const double total = settings["total_steps"];
  const double rise = numberIn(settings, "pct_start") * total - 1;
  std::vector<Corner> corners = {{0, initialValue(settings)}, {rise, settings["max_lr"]}};
  if (settings["three_phase"]) corners.push_back({2 * rise, initialValue(settings)});
  corners.push_back({total - 1, initialValue(settings) / numberIn(settings, "final_div_factor")});

  const auto along = settings["anneal_strategy"] == "cos" ? alongCosine : alongLine;
  Tensor value = at::full_like(step, corners.back().value);
  for (size_t i = corners.size() - 1; i > 0; --i)
    if (const auto [from, to] = std::pair(corners[i - 1], corners[i]); to.step > from.step)
      value = at::where(step < to.step, along(from.value, to.value, (step - from.step) / (to.step - from.step)), value);
  return value;
}

std::vector<SchedulerRule> makeSchedulerRules() {
  const Argument initial = Argument::number("initial_learning_rate", kRequired);
  const Argument end = Argument::number("end_learning_rate", kRequired);
  const Argument length = Argument::count("total_iters", kRequired);
  const Argument cycle = Argument::flag("cycle", false);
  const Argument decayRate = Argument::number("decay_rate", kRequired);
  const Argument staircase = Argument::flag("staircase", false);
  const Argument gamma = Argument::number("gamma", kRequired);
  const Argument lowest = Argument::number("eta_min", 0.0);
  const Argument highest = Argument::number("max_lr", kRequired);
  return {
      {"Constant",
       {Argument::number("learning_rate", kRequired)},
       [](const Settings& given, const Tensor& step) { return at::full_like(step, numberIn(given, "learning_rate")); }},
      {"Linear", {initial, end, length, cycle}, polynomial},
      {"Polynomial", {initial, end, length, Argument::number("power", 1.0, Bounds::positive()), cycle}, polynomial},
      {"CosineDecay",
       {initial, end, length},
       [](const Settings& given, const Tensor& step) {
         return alongCosine(initialValue(given), given["end_learning_rate"], shareOfTotal(given, step));
       }},
      {"CosineAnnealing",
       {initial, Argument::count("T_max", kRequired), lowest},
       [](const Settings& given, const Tensor& step) {
         return alongCosine(initialValue(given), given["eta_min"], step / numberIn(given, "T_max"));
       }},
      {"CosineAnnealingWarmRestarts",
       {initial, Argument::count("T_0", kRequired), Argument::fixed("T_mult", 1), lowest},
       [](const Settings& given, const Tensor& step) {
         const double period = given["T_0"];
         return alongCosine(initialValue(given), given["eta_min"],
                            (step - periodsDone(step, period) * period) / period);
       }},
      {"Exponential",
       {initial, length, decayRate, staircase},
       [](const Settings& given, const Tensor& step) {
         return at::pow(numberIn(given, "decay_rate"), decayPeriods(given, step)) * initialValue(given);
       }},
      {"InverseExponentialTimeDecay",
       {initial, Argument::count("step_exponent", kRequired), length, decayRate, staircase},
       [](const Settings& given, const Tensor& step) {
         const Tensor periods = decayPeriods(given, step.pow(numberIn(given, "step_exponent")));
         return initialValue(given) / (periods * numberIn(given, "decay_rate") + 1);
       }},
      {"InverseSquareRootDecay",
       {Argument::number("initial_learning_rate", 1.0), Argument::number("scale", 1.0),
        Argument::number("warmup_steps", 1.0, Bounds::positive())},
       [](const Settings& given, const Tensor& step) {
         return step.clamp_min(numberIn(given, "warmup_steps")).rsqrt() *
                (initialValue(given) * numberIn(given, "scale"));
       }},
      {"Step",
       {initial, Argument::count("step_size", kRequired), gamma},
       [](const Settings& given, const Tensor& step) {
         return at::pow(numberIn(given, "gamma"), periodsDone(step, given["step_size"])) * initialValue(given);
       }},
      {"MultiStep", {initial, gamma, {"milestones", milestonesType()}}, multiStep},
      {"Multiplicative",
       {initial, Argument::number("coefficient", kRequired)},
       [](const Settings& given, const Tensor& step) {
         return at::pow(numberIn(given, "coefficient"), step) * initialValue(given);
       }},
      {"Cyclic",
       {Argument::number("base_lr", kRequired), highest, Argument::count("step_size_up", 2000),
        Argument::count("step_size_down", kUnset), Argument::choice("mode", {"triangular", "triangular2", "exp_range"}),
        Argument::number("gamma", 1.0)},
       cyclic},
      {"OneCycle",
       {initial, highest, Argument::count("total_steps", 1000),
        Argument::number("pct_start", 0.3, {.lowest = 0, .highest = 1}),
        Argument::number("final_div_factor", 1e4, Bounds::positive()), Argument::flag("three_phase", false),
        Argument::choice("anneal_strategy", {"cos", "linear"})},
       oneCycle},
      // Model Zoo's placeholder for a formula of one's own.
      {"Lambda",
       {initial},
       [](const Settings& given, const Tensor& step) {
         return step / 30 * at::pow(0.95, step) * (initialValue(given) * initialValue(given));
       }},
  };
}

}  // namespace

const std::vector<SchedulerRule>& schedulerRules() {
  static const std::vector<SchedulerRule> kRules = makeSchedulerRules();
  return kRules;
}

Type<Settings> milestonesType() {
  return types::plain(types::listOf(types::integer()).where("rising", [](const std::vector<int64_t>& steps) {
    return std::ranges::adjacent_find(steps, std::greater_equal()) == steps.end();
  }));
}

}  // namespace waferloom
