// The config classes' schemas and checks, and values that know their place in a file.
#include "python/binding/binding.h"
#include "zoo/legacy_layout.h"

namespace waferloom::python {
namespace {

template <typename Base>
Settings choicesOf(const Registry<Base>& registry) {
  Settings choices = Settings::object();
  for (const auto& entry : registry.entries())
    for (const std::string& name : entry.names)
      choices[name] = {{"summary", entry.summary}, {"schema", entry.schema()}};
  return choices;
}

Settings schemas() {
  // Reading a phase registers the zoo's own callbacks.
  const Settings init = zoo::PhaseConfig().init.schema();
  return {{"init", init},
          {"sparsity", SparsityConfig().schema()},
          {"models", choicesOf(zoo::modelRegistry())},
          {"data", choicesOf(zoo::dataRegistry())},
          {"optimizers", choicesOf(optimizerRegistry())},
          {"schedulers", choicesOf(schedulerRegistry())},
          {"callbacks", choicesOf(callbackRegistry())},
          {"loggers", choicesOf(loggerRegistry())},
          {"idle_flags", idleFlags()},
          {"legacy_run_keys", zoo::legacyRunKeys()},
          {"legacy_optimizer_keys", zoo::legacyOptimizerKeys()}};
}

/// `optimizer` or `runconfig` of the older layout, without the rest of a file.
void checkLegacySection(const std::string& key, const YamlValue& section) {
  const YamlValue empty = section.mappingOf({});
  Mistakes mistakes;
  const YamlValue root = zoo::toTrainerLayout(
      section.mappingOf({{"model", empty}, {"train_input", empty}, {key, section}}), {}, zoo::Mode::Fit, mistakes);
  const YamlValue init = root.find("trainer").value().find("init").value();
  YamlValue::Entries entries = init.entries();
  std::erase_if(entries, [](const auto& entry) { return entry.first == "model"; });
  mistakes.attempt([&] { readConfig<TrainerConfig>(init.mappingOf(entries)); });
  mistakes.raise();
}

void check(const std::string& kind, const YamlValue& given) {
  const std::map<std::string, std::function<void()>> checks = {
      {"init", [&] { readConfig<TrainerConfig>(given); }},     {"model", [&] { zoo::modelType().read(given); }},
      {"data", [&] { zoo::loaderType().read(given); }},        {"sparsity", [&] { sparsityType().read(given); }},
      {"optimizer", [&] { checkLegacySection(kind, given); }}, {"runconfig", [&] { checkLegacySection(kind, given); }}};
  checks.at(kind)();
}

}  // namespace

void bindConfig(py::module_& module) {
  py::class_<YamlValue>(module, "Value")
      .def(py::init(&YamlValue::fromSettings))
      .def_static("load", [](const std::filesystem::path& path) { return YamlValue::load(path); })
      .def("plain", [](const YamlValue& value) { return value.toSettings(); })
      .def("place", &YamlValue::place)
      .def("is_list", &YamlValue::isList)
      .def("items", &YamlValue::items)
      .def("entries", &YamlValue::entries)
      .def("find", &YamlValue::find)
      .def("mapping_of", &YamlValue::mappingOf)
      .def("list_of", &YamlValue::listOf)
      .def("replaced_by", &YamlValue::replacedBy)
      .def("with_entry",
           [](const YamlValue& root, const Keys& keys, const YamlValue& value) { return root.with(keys, value); })
      .def("refuse_as_unknown", &YamlValue::unknownKey);
  module.def("schemas", schemas);
  module.def("check", check);
}

}  // namespace waferloom::python
