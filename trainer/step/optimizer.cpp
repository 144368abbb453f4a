#include "trainer/step/optimizer.h"

#include <fmt/ranges.h>

#include <ranges>

#include "support/error.h"
#include "support/text.h"

namespace waferloom {
namespace {

const OptimizerRule& findOptimizerRule(const std::string& spelling, const YamlValue& place) {
  std::vector<std::string> names;
  for (const OptimizerRule& rule : optimizerRules()) names.push_back(rule.name);
  return *std::ranges::find(optimizerRules(), place.nameAmong(spelling, names, {"Muon"}), &OptimizerRule::name);
}

struct Trainable {
  Parameter parameter;
  bool decays = true;
};

/// Biases and the parameters of norms are spared weight decay. A tied parameter has its first name.
std::vector<Trainable> trainablesOf(const Model& model) {
  std::vector<Trainable> trainables;
  std::set<const c10::TensorImpl*> seen;
  const auto addOwn = [&](const std::string& path, const torch::nn::Module& module) {
    const std::string& type = module.name();
    const bool isNorm = type.find("Norm", type.rfind(':') + 1) != std::string::npos && module.children().empty();
    for (const auto& item : module.named_parameters(/*recurse=*/false)) {
      const at::Tensor& value = item.value();
      if (!value.defined() || !value.requires_grad() || !seen.insert(value.unsafeGetTensorImpl()).second) continue;
      const std::string name = path + "." + item.key();
      trainables.push_back({{name, value}, !isNorm && name.find("bias") == std::string::npos});
    }
  };
  addOwn(kModelPrefix, model);
  for (const auto& item : model.named_modules(kModelPrefix, /*include_self=*/false)) addOwn(item.key(), *item.value());
  if (trainables.empty()) fail(Status::InvalidInput, "the model has no parameters to train");
  return trainables;
}

/// With or without the "model." that checkpoints put in front.
bool isSelected(const std::vector<std::string>& globs, const Trainable& trainable) {
  const std::string& name = trainable.parameter.name;
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return matchesGlob(glob, name) || matchesGlob(glob, name.substr(name.find('.') + 1));
  });
}

Settings withoutDecay(Settings settings) {
  for (const char* key : {"weight_decay", "l2_regularization_rate"})
    if (settings.contains(key)) settings[key] = 0.0;
  return settings;
}

}  // namespace

Optimizer::Optimizer(const std::string& name, const Settings& arguments)
    : Optimizer(findOptimizerRule(name, YamlValue::fromSettings(name, "the optimizer")), arguments) {}

Optimizer::Optimizer(const OptimizerRule& rule, const Settings& arguments)
    : Optimizer(rule, YamlValue::fromSettings(arguments, rule.name), rule.defaultRate) {}

Optimizer Optimizer::read(const YamlValue& config) {
  constexpr double kDefaultRateInConfigs = 0.1;
  const auto [name, arguments] = config.onlyEntry();
  return {findOptimizerRule(name, arguments), arguments, kDefaultRateInConfigs};
}

Optimizer::Optimizer(OptimizerRule rule, const YamlValue& given, std::optional<double> defaultRate)
    : rule_(std::move(rule)) {
  YamlMap arguments(given);
  std::optional<YamlValue> rate = arguments.find("lr", "learning_rate");
  if (!rate && !defaultRate) rate = arguments.require("lr");
  settings_["lr"] = rate ? rate->number(Bounds::nonNegative()) : *defaultRate;
  settings_.update(readArguments(arguments, rule_.arguments));
  if (settings_.value("nesterov", false) && (settings_["momentum"] == 0 || settings_["dampening"] != 0))
    given.invalid("nesterov needs a momentum above zero and no dampening");
  if (rule_.name == "Adam") {
    const double decay = std::exchange(settings_["weight_decay"], 0.0);
    settings_["l2_regularization_rate"] = settings_["l2_regularization_rate"].get<double>() + decay;
  }

  for (const YamlValue& item : arguments.list("params")) {
    YamlMap entry(item);
    Selection& tagged = tags_.emplace_back(Selection{.place = item, .label = entry.require("tag").text()});
    for (const YamlValue& glob : entry.require("params").items()) tagged.globs.push_back(glob.text());
    entry.finish();
  }
  for (const auto& [label, factor] : arguments.section("adjust_learning_rate").value().entries())
    rateScales_.push_back({.place = factor, .label = label, .rateScale = factor.number(Bounds::nonNegative())});
  arguments.finish();
}

std::vector<Optimizer::Selection> Optimizer::rateSelections(const Model& model) const {
  const std::map<std::string, std::vector<std::string>> known = model.rateGroups();
  std::vector<Selection> selections = rateScales_;
  for (Selection& selection : selections) {
    if (!known.contains(selection.label))
      selection.place.invalid(
          known.empty() ? "this model has no groups whose rate can be adjusted"
                        : fmt::format("this model's groups are {}", fmt::join(std::views::keys(known), ", ")));
    selection.globs = known.at(selection.label);
  }
  return selections;
}

std::vector<ParameterGroup> Optimizer::groupParameters(const Model& model) const {
  const std::vector<Trainable> trainables = trainablesOf(model);
  const std::vector<Selection> scales = rateSelections(model);
  for (const Selection& tagged : tags_)
    if (std::ranges::none_of(trainables, std::bind_front(isSelected, tagged.globs)))
      tagged.place.invalid(
          fmt::format("matches no parameter; their names are like '{}'", trainables[0].parameter.name));

  // In order of: the set of tags as it first appears, decayed before spared, and scaled rates before the rest.
  std::map<std::tuple<ptrdiff_t, bool, ptrdiff_t>, ParameterGroup> groups;
  if (tags_.empty() && scales.empty())
    groups = {{{0, false, 0}, {{}, settings_}}, {{0, true, 0}, {{}, withoutDecay(settings_)}}};
  std::vector<std::set<std::string>> tagSets;
  for (const Trainable& trainable : trainables) {
    const auto selects = [&](const Selection& selection) { return isSelected(selection.globs, trainable); };
    std::set<std::string> tags;
    for (const Selection& tagged : tags_ | std::views::filter(selects)) tags.insert(tagged.label);
    if (std::ranges::count(tagSets, tags) == 0) tagSets.push_back(tags);
    const auto scale = std::ranges::find_if(scales, selects);
    if (std::ranges::count_if(scales, selects) > 1)
      scale->place.invalid(fmt::format("'{}' is also in another group here; keep one", trainable.parameter.name));

    ParameterGroup& group =
        groups[{std::ranges::find(tagSets, tags) - tagSets.begin(), !trainable.decays, scale - scales.begin()}];
    group.settings = trainable.decays ? settings_ : withoutDecay(settings_);
    group.tags = tags;
    group.rateScale = scale == scales.end() ? 1 : scale->rateScale;
    Parameter& parameter = group.parameters.emplace_back(trainable.parameter);
    parameter.state = rule_.createState(parameter.value.detach(), group.settings);
  }
  const auto ordered = std::views::values(groups);
  return {ordered.begin(), ordered.end()};
}

Settings Optimizer::readGroupSettings(const YamlValue& stored) const {
  YamlMap arguments(stored);
  Settings settings = {{"lr", arguments.require("lr").number(Bounds::nonNegative())}};
  settings.update(readArguments(arguments, rule_.arguments));
  return settings;
}

}  // namespace waferloom
