// Models across the border, in both directions: the zoo's for Python, and Python's for the trainer.
#include "python/binding/binding.h"
#include "trainer/step/metrics.h"
#include "zoo/phase_config.h"

namespace waferloom::python {
namespace {

using Module = torch::nn::Module;

/// A metric that Python sums up and resets.
class PythonMetric final : public Metric {
 public:
  PythonMetric(std::string name, std::function<double()> value) : Metric(std::move(name)), value_(std::move(value)) {}
  double value() const override { return value_(); }

 private:
  std::function<double()> value_;
};

/// It has the very tensors of a Python module, under their names, and calls that module.
class PythonModel final : public Model {
 public:
  PythonModel(std::string type, std::function<Tensors(const Tensors&, bool isTraining)> forward)
      : Model(std::move(type)), forward_(std::move(forward)) {}

  Tensors forward(const Tensors& batch) override { return forward_(batch, is_training()); }

  std::vector<RateGroup> rateGroups() const override {
    return builtIns_.contains("") ? builtIns_.at("")->rateGroups() : std::vector<RateGroup>();
  }

  double routedShareOf(const std::string& parameter) const override {
    for (const auto& [path, builtIn] : builtIns_)
      if (parameter.starts_with(joinKeys(kModelPrefix, path))) return builtIn->routedShareOf(parameter);
    return 1;
  }

  /// Its parent comes first.
  void addModule(const std::string& parent, const std::string& name, const std::string& type) {
    modules_[joinKeys(parent, name)] = moduleAt(parent).register_module(name, std::make_shared<Module>(type));
  }

  void addTensor(const std::string& path, const std::string& name, const at::Tensor& tensor, bool isParameter) {
    isParameter ? moduleAt(path).register_parameter(name, tensor, tensor.requires_grad())
                : moduleAt(path).register_buffer(name, tensor);
  }

  void addMetric(const std::shared_ptr<Metric>& metric) {
    register_module(fmt::format("metric {}", metricCount_++), metric);
  }

  /// For a model of the zoo that is the Python module, or a part of it.
  void addBuiltIn(const std::string& path, const std::shared_ptr<Model>& builtIn) {
    builtIns_[path] = builtIn;
    for (const std::shared_ptr<Module>& part : builtIn->modules(/*include_self=*/false))
      if (const auto metric = std::dynamic_pointer_cast<Metric>(part)) addMetric(metric);
  }

 private:
  Module& moduleAt(const std::string& path) { return path.empty() ? *this : *modules_.at(path); }

  std::function<Tensors(const Tensors&, bool)> forward_;
  std::map<std::string, std::shared_ptr<Module>> modules_;
  std::map<std::string, std::shared_ptr<Model>> builtIns_;
  int metricCount_ = 0;
};

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

NamedTensors definedAmong(const torch::OrderedDict<std::string, at::Tensor>& tensors) {
  NamedTensors defined = tensors.pairs();
  std::erase_if(defined, [](const auto& named) { return !named.second.defined(); });
  return defined;
}

/// For each module: its path, the name of its type, its parameters and its buffers.
auto treeOf(const Model& model) {
  std::vector<std::tuple<std::string, std::string, NamedTensors, NamedTensors>> tree;
  for (const auto& item : model.named_modules())
    if (!std::dynamic_pointer_cast<Metric>(item.value()))
      tree.emplace_back(item.key(), item.value()->name(),
                        definedAmong(item.value()->named_parameters(/*recurse=*/false)),
                        definedAmong(item.value()->named_buffers(/*recurse=*/false)));
  return tree;
}

Tensors callBuiltIn(Model& model, const Tensors& batch, bool isTraining) {
  // Only a trainer takes them.
  for (const std::shared_ptr<Module>& part : model.modules(/*include_self=*/false))
    if (const auto metric = std::dynamic_pointer_cast<Metric>(part)) metric->takeTerms();
  model.train(isTraining);
  return model.forward(batch);
}

std::map<std::string, bool> inputsOf(const YamlValue& config) {
  std::map<std::string, bool> isRequired;
  for (const Input& input : zoo::modelType().read(config)->inputs()) isRequired[input.name] = !input.isOptional;
  return isRequired;
}

}  // namespace

void bindModels(py::module_& module) {
  py::class_<Model, std::shared_ptr<Model>>(module, "Model")
      .def(py::init([](const YamlValue& config, c10::Device device, uint64_t seed) {
        const py::gil_scoped_release release;
        return zoo::modelType().read(config)->build(device, seed);
      }))
      .def("tree", treeOf)
      .def("__call__", callBuiltIn, WithoutGil());
  module.def("inputs_of", inputsOf);
  py::class_<PythonModel, Model, std::shared_ptr<PythonModel>>(module, "PythonModel")
      .def(py::init<std::string, std::function<Tensors(const Tensors&, bool)>>())
      .def("add_module", &PythonModel::addModule)
      .def("add_tensor", &PythonModel::addTensor)
      .def("add_built_in", &PythonModel::addBuiltIn)
      .def("add_metric", [](PythonModel& model, const std::string& name, const std::function<double()>& value) {
        model.addMetric(std::make_shared<PythonMetric>(name, value));
      });
}

}  // namespace waferloom::python
