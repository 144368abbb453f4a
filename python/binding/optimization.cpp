// Optimizers, schedules, loss scaling and masks, piece by piece, for loops that users write.
#include "python/binding/binding.h"
#include "trainer/masks.h"
#include "trainer/trainer_config.h"

namespace waferloom::python {
namespace {

/// Each with its default, in the order of Model Zoo's constructors. A required one has an ellipsis.
py::dict argumentsOf(const std::string& optimizer) {
  const OptimizerRule& rule = *std::ranges::find(optimizerRules(), optimizer, &OptimizerRule::name);
  py::dict defaults;
  defaults["lr"] = rule.defaultRate ? py::object(py::float_(*rule.defaultRate)) : py::ellipsis();
  for (const Argument& argument : rule.arguments)
    defaults[py::str(argument.name)] = argument.fallback ? fromSettings(*argument.fallback) : py::ellipsis();
  return defaults;
}

void bindOptimizers(py::module_& module) {
  module.def("optimizer_arguments", argumentsOf);
  py::class_<Optimizer>(module, "Optimizer")
      .def(py::init<std::string, Settings>())
      .def_static("on_host",
                  [](const std::function<void()>& step, const std::function<void()>& rehearse) {
                    return Optimizer(HostOptimizer{step, rehearse});
                  })
      .def_property_readonly("settings", [](const Optimizer& optimizer) { return optimizer.config().settings; })
      .def("set_groups", &Optimizer::setGroups)
      .def(
          "create_state",
          [](const Optimizer& optimizer, const at::Tensor& weight) {
            return optimizer.rule().createState(weight.detach(), optimizer.config().settings);
          },
          WithoutGil())
      .def(
          "step",
          [](const Optimizer& optimizer, const at::Tensor& weight, const Tensors& state, const at::Tensor& rate,
             const std::optional<at::Tensor>& decay) {
            optimizer.rule().step(
                {weight, weight.grad(), state, optimizer.config().settings, rate, decay.value_or(at::Tensor())});
          },
          WithoutGil());
  py::class_<ParameterGroup>(module, "ParameterGroup")
      .def(py::init([](const std::vector<at::Tensor>& values, const Settings& settings, std::set<std::string> tags,
                       double rateScale) {
        ParameterGroup group = {{}, settings, std::move(tags), rateScale};
        for (const at::Tensor& value : values) group.parameters.push_back({.value = value});
        return group;
      }));
}

void bindSchedulers(py::module_& module) {
  py::class_<Scheduler>(module, "Scheduler")
      .def(py::init<std::string, Settings>())
      .def("value_at", &Scheduler::valueAt, WithoutGil())
      .def("state", [](const Scheduler& scheduler, int64_t step) { return fromState(scheduler.state(step)); })
      .def("config_from", [](const Scheduler& scheduler, const py::handle& stored) {
        return scheduler.configFrom(toState(stored).toSettings()).value_or(Settings());
      });
}

void bindLossScaler(py::module_& module) {
  py::class_<LossScaler>(module, "LossScaler")
      .def(py::init([](const YamlValue& precision, c10::Device device) {
        const Precision read = readConfig<PrecisionConfig>(precision).precision();
        const py::gil_scoped_release release;
        return LossScaler(read, device);
      }))
      .def_property_readonly("is_dynamic", &LossScaler::isDynamic)
      .def_property_readonly("state", &LossScaler::state)
      .def("adapt", &LossScaler::adapt, WithoutGil())
      .def("require_room_below", &LossScaler::requireRoomBelow);
}

void bindSparsity(py::module_& module) {
  py::class_<SparsityConfig>(module, "Sparsity")
      .def(py::init([](const YamlValue& config) { return readConfig<SparsityConfig>(config); }))
      .def("selects", &SparsityConfig::selects)
      .def("changes_after",
           [](const SparsityConfig& config, int64_t step) { return config.isDynamic() && config.update.isDue(step); })
      .def("first_mask", firstMask)
      .def("next_mask", nextMask);
}

}  // namespace

void bindOptimization(py::module_& module) {
  for (const auto bind : {bindOptimizers, bindSchedulers, bindLossScaler, bindSparsity}) bind(module);
}

}  // namespace waferloom::python
