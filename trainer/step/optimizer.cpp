#include "trainer/step/optimizer.h"

#include <fmt/ranges.h>

#include <ranges>

#include "support/error.h"

namespace waferloom {
namespace {

const OptimizerRule& findOptimizerRule(const std::string& spelling) {
  const std::string name =
      YamlValue::fromSettings(spelling, "the optimizer").nameAmong(spelling, optimizerRegistry().names(), {"Muon"});
  return *std::ranges::find(optimizerRules(), name, &OptimizerRule::name);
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

bool isSelected(const std::vector<std::string>& globs, const Trainable& trainable) {
  return matchesParameter(globs, trainable.parameter.name);
}

Settings withoutDecay(Settings settings) {
  for (const char* key : {"weight_decay", "l2_regularization_rate"})
    if (settings.contains(key)) settings[key] = 0.0;
  return settings;
}

}  // namespace

std::vector<at::Tensor> Parameter::elementwiseTensors() const {
  std::vector<at::Tensor> tensors = {value};
  for (const auto& [slot, tensor] : state)
    if (tensor.sizes() == value.sizes() && tensor.dim() > 0) tensors.push_back(tensor);
  return tensors;
}

OptimizerConfig::OptimizerConfig(const Source& source, OptimizerRule ownRule, std::optional<double> defaultRate)
    : ArgumentsConfig(source), rule(std::move(ownRule)) {
  const Key rate = {"lr", "learning_rate"};
  const std::string doc = "The learning rate, where no scheduler sets it";
  settings["lr"] = defaultRate ? field(rate, types::nonNegative(), *defaultRate, doc)
                               : field(rate, types::nonNegative(), kRequired, doc);
  for (const Argument& declared : rule.arguments) settings[declared.name] = argument(declared);
  tags = field("params", types::listOf(types::section<TagConfig>()), kUnset, "Splits the parameters into tagged groups")
             .value_or(tags);
  rateScales = field("adjust_learning_rate", types::mappingOf(types::nonNegative()), kUnset,
                     "Factors on the rate, by the model's names for groups")
                   .value_or(rateScales);
}

void OptimizerConfig::check() {
  require(!settings.value("nesterov", false) || (settings["momentum"] != 0 && settings["dampening"] == 0),
          {"nesterov", "momentum", "dampening"}, "nesterov needs a momentum above zero and no dampening");
}

const Registry<OptimizerConfig>& optimizerRegistry() {
  static const auto kRegistry = [] {
    constexpr double kDefaultRateInConfigs = 0.1;
    Registry<OptimizerConfig> registry("optimizer", {"Muon"});
    for (const OptimizerRule& rule : optimizerRules())
      registry.add<OptimizerConfig>({rule.name}, "", rule, std::optional(kDefaultRateInConfigs));
    return registry;
  }();
  return kRegistry;
}

Optimizer::Optimizer(const std::string& name, const Settings& arguments)
    : Optimizer(findOptimizerRule(name), arguments) {}

Optimizer::Optimizer(const OptimizerRule& rule, const Settings& arguments)
    : Optimizer(readConfig<OptimizerConfig>(YamlValue::fromSettings(arguments, rule.name), rule, rule.defaultRate)) {}

Optimizer::Optimizer(HostOptimizer host)
    : Optimizer(OptimizerRule{.name = "the optimizer",
                              .defaultRate = 0,
                              .createState = [](const at::Tensor&, const Settings&) { return Tensors(); }},
                Settings::object()) {
  host_ = std::move(host);
}

Optimizer Optimizer::read(const YamlValue& config) {
  return Optimizer(*optimizerRegistry().named().read(config).config);
}

Optimizer::Optimizer(OptimizerConfig config) : config_(std::move(config)) {
  if (rule().name != "Adam") return;
  Settings& settings = config_.settings;
  const double decay = std::exchange(settings["weight_decay"], 0.0);
  settings["l2_regularization_rate"] = settings["l2_regularization_rate"].get<double>() + decay;
}

std::vector<RateGroup> Optimizer::scaledGroups(const Model& model) const {
  const std::vector<RateGroup> known = model.rateGroups();
  std::vector<RateGroup> scaled;
  for (const auto& [name, scale] : config_.rateScales) {
    const auto group = std::ranges::find(known, name, &RateGroup::name);
    if (group == known.end())
      config_.placeOf("adjust_learning_rate")
          .invalid(known.empty() ? "this model has no groups whose rate can be adjusted"
                                 : fmt::format("has '{}', but this model's groups are {}", name,
                                               fmt::join(known | std::views::transform(&RateGroup::name), ", ")));
    scaled.push_back({name, group->globs, scale});
  }
  std::ranges::copy_if(known, std::back_inserter(scaled), [](const RateGroup& group) { return group.scale != 1; });
  return scaled;
}

std::vector<ParameterGroup> Optimizer::completeGivenGroups(const Model& model) const {
  std::map<const c10::TensorImpl*, std::string> names;
  for (const auto& [parameter, decays] : trainablesOf(model))
    names[parameter.value.unsafeGetTensorImpl()] = parameter.name;
  std::vector<ParameterGroup> groups = givenGroups_.value();
  for (ParameterGroup& group : groups) {
    std::erase_if(group.parameters, [](const Parameter& parameter) { return !parameter.value.requires_grad(); });
    for (Parameter& parameter : group.parameters) {
      const auto name = names.find(parameter.value.unsafeGetTensorImpl());
      if (name == names.end())
        fail(Status::InvalidInput,
             "the optimizer has a tensor {} that is no parameter of the model; build it from model.parameters()",
             parameter.value.sizes().vec());
      parameter.name = name->second;
      parameter.state = rule().createState(parameter.value.detach(), group.settings);
    }
  }
  return groups;
}

std::vector<ParameterGroup> Optimizer::groupParameters(const Model& model) const {
  if (givenGroups_) return completeGivenGroups(model);
  const std::vector<Trainable> trainables = trainablesOf(model);
  const Settings& settings = config_.settings;
  std::vector<RateGroup> scales;
  Mistakes mistakes;
  mistakes.attempt([&] { scales = scaledGroups(model); });
  for (const TagConfig& tagged : config_.tags)
    if (std::ranges::none_of(trainables, std::bind_front(isSelected, tagged.globs)))
      mistakes.attempt([&] {
        tagged.place().invalid(
            fmt::format("matches no parameter; their names are like '{}'", trainables[0].parameter.name));
      });
  mistakes.raise();

  // In order of: the set of tags as it first appears, decayed before spared, and scaled rates before the rest.
  std::map<std::tuple<ptrdiff_t, bool, ptrdiff_t>, ParameterGroup> groups;
  if (config_.tags.empty() && scales.empty())
    groups = {{{0, false, 0}, {{}, settings}}, {{0, true, 0}, {{}, withoutDecay(settings)}}};
  std::vector<std::set<std::string>> tagSets;
  for (const Trainable& trainable : trainables) {
    const auto selects = [&](const auto& selection) { return isSelected(selection.globs, trainable); };
    std::set<std::string> tags;
    for (const TagConfig& tagged : config_.tags | std::views::filter(selects)) tags.insert(tagged.tag);
    if (std::ranges::count(tagSets, tags) == 0) tagSets.push_back(tags);
    auto scale = std::ranges::find_if(scales, selects);
    if (std::ranges::count_if(scales | std::views::take(config_.rateScales.size()), selects) > 1)
      config_.placeOf("adjust_learning_rate")
          .invalid(fmt::format("'{}' is in {} and also in another group here; keep one", trainable.parameter.name,
                               scale->name));

    if (scale != scales.end() && scale->scale == 1) scale = scales.end();

    ParameterGroup& group =
        groups[{std::ranges::find(tagSets, tags) - tagSets.begin(), !trainable.decays, scale - scales.begin()}];
    group.settings = trainable.decays ? settings : withoutDecay(settings);
    group.tags = tags;
    group.rateScale = scale == scales.end() ? 1 : scale->scale;
    Parameter& parameter = group.parameters.emplace_back(trainable.parameter);
    parameter.state = rule().createState(parameter.value.detach(), group.settings);
  }
  const auto ordered = std::views::values(groups);
  return {ordered.begin(), ordered.end()};
}

Settings Optimizer::readGroupSettings(const YamlValue& stored) const {
  return readConfig<OptimizerConfig>(stored, rule(), std::optional<double>()).settings;
}

}  // namespace waferloom
