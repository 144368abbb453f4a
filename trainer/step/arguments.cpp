#include "trainer/step/arguments.h"

#include <fmt/format.h>

#include <map>

#include "support/overloaded.h"

namespace waferloom {
namespace {

std::optional<Settings> toFallback(const Argument::Fallback& fallback) {
  using Result = std::optional<Settings>;
  return std::visit(Overloaded{[](Required) { return Result(); }, [](Unset) { return Result(std::in_place); },
                               [](auto number) { return Result(std::in_place, number); }},
                    fallback);
}

}  // namespace

Argument Argument::number(std::string name, Fallback fallback, Bounds bounds) {
  return {std::move(name), types::plain(types::number(bounds)), toFallback(fallback)};
}

Argument Argument::count(std::string name, Fallback fallback) {
  return {std::move(name), types::plain(types::integer()), toFallback(fallback)};
}

Argument Argument::flag(std::string name, bool fallback) {
  return {std::move(name), types::plain(types::boolean()), Settings(fallback)};
}

Argument Argument::pair(std::string name, std::array<double, 2> fallback, Bounds first, Bounds second) {
  return {std::move(name), types::plain(types::pairOf(types::number(first), types::number(second))),
          Settings(fallback)};
}

Argument Argument::choice(std::string name, const std::vector<std::string>& choices) {
  return {std::move(name), types::plain(types::oneOf(choices)), Settings(choices.front())};
}

Argument Argument::fixed(std::string name, const Settings& value) {
  const auto read = [=](const YamlValue& given) {
    if (given.toSettings() != value)
      given.unsupported(fmt::format("waferloom, like Model Zoo, supports only {} here", value.dump()));
    return value;
  };
  const Type<Settings> only = {
      read, {{"title", fmt::format("only `{}`", value.dump())}, {"const", value}}, std::identity()};
  return {std::move(name), only, std::make_optional(value)};
}

std::string Argument::usualMeaningOf(const std::string& name) {
  static const std::map<std::string, std::string> kMeanings = {
      {"adam", "Leaves out the trust ratio"},
      {"alpha", "RMSprop's smoothing of squares; ASGD's power of the rate's decay"},
      {"amsgrad", "Divides by the largest second moment so far"},
      {"anneal_strategy", "The curve between the corners of the cycle"},
      {"base_lr", "The value at the bottom of a cycle"},
      {"beta1", "Smoothing of the update"},
      {"betas", "Smoothing of the first and the second moment"},
      {"centered", "Divides by the variance, not the mean square"},
      {"clip_threshold", "The largest root mean square of an update"},
      {"coefficient", "The factor for each step"},
      {"correct_bias", "Corrects the moments for their start at zero"},
      {"cycle", "Changes nothing, as in Model Zoo"},
      {"dampening", "The share of a gradient that momentum leaves out"},
      {"decay_rate", "How fast it decays"},
      {"end_learning_rate", "The last value"},
      {"eps", "Keeps a divisor from zero"},
      {"eta_min", "The lowest value"},
      {"etas", "The factors by which a step shrinks and grows"},
      {"final_div_factor", "The first value over the last"},
      {"gamma", "The factor of each decay"},
      {"initial_accumulator_value", "Where the sum of squares starts"},
      {"initial_learning_rate", "The first value"},
      {"l2_regularization_rate", "Adds this multiple of a weight to its gradient"},
      {"lambd", "The decay term"},
      {"learning_rate", "The value"},
      {"lr_decay", "Divides the rate by 1 plus this for each step"},
      {"max_lr", "The value at the top of a cycle"},
      {"maximize", "Climbs the gradient"},
      {"milestones", "The steps at which the next value or part takes over"},
      {"mode", "How the height changes from cycle to cycle"},
      {"momentum", "The share of the last update that is kept"},
      {"momentum_decay", "How fast momentum warms up"},
      {"nesterov", "Looks ahead along the momentum"},
      {"pct_start", "The share of the steps that rise"},
      {"power", "Of the polynomial"},
      {"relative_step", "Takes the rate from the step count"},
      {"rho", "Smoothing of squares"},
      {"scale", "A factor on every value"},
      {"scale_parameter", "Scales the rate by a weight's root mean square"},
      {"staircase", "Decays only after whole periods"},
      {"step_exponent", "The power of the step count"},
      {"step_size", "Steps between decays"},
      {"step_size_down", "Steps of a fall; by default, those of a rise"},
      {"step_size_up", "Steps of a rise"},
      {"step_sizes", "The smallest and the largest step"},
      {"t0", "The step at which averaging starts"},
      {"T_0", "Steps between restarts"},
      {"T_max", "Steps from top to bottom"},
      {"T_mult", "The growth of that period"},
      {"three_phase", "Returns to the first value before the last fall"},
      {"total_iters", "Its length or period, in steps"},
      {"total_steps", "The length of the cycle"},
      {"warmup_init", "Warms the relative rate up"},
      {"warmup_steps", "Steps for which it is flat"},
      {"weight_decay", "Shrinks all weights but biases and those of norms"}};
  const auto meaning = kMeanings.find(name);
  return meaning == kMeanings.end() ? "" : meaning->second;
}

Settings ArgumentsConfig::argument(const Argument& declared) {
  if (!declared.fallback) return field(declared.name, declared.type, kRequired, declared.doc);
  if (declared.fallback->is_null()) return field(declared.name, declared.type, kUnset, declared.doc).value_or(nullptr);
  return field(declared.name, declared.type, *declared.fallback, declared.doc);
}

}  // namespace waferloom
