// `waferloom run`, with a model and data that Python makes.
#include "frontend/pending.h"
#include "python/binding/bridge.h"
#include "zoo/train_commands.h"

namespace waferloom::python {
namespace {

/// The `_Command` of python/waferloom/_main.py, while that runs. It puts numbers in place of the sections that are its
/// own.
py::handle runningCommand;

struct PythonModelConfig : zoo::ModelConfig {
  using ModelConfig::ModelConfig;
  int64_t number = field("number", types::integer(0), kRequired, "Among the models of `main`");

  std::shared_ptr<Model> build(c10::Device device, uint64_t seed) const override {
    std::shared_ptr<Model> model;
    csx::outsideStep([&] {
      const py::gil_scoped_acquire gil;
      model = runningCommand.attr("build_model")(number, device, seed).cast<std::shared_ptr<Model>>();
    });
    return model;
  }
  Inputs inputs() const override { return {}; }
};

struct PythonDataConfig : zoo::DataConfig {
  using DataConfig::DataConfig;
  int64_t number = field("number", types::integer(0), kRequired, "Among the loaders of `main`");

  DataLoader loaderFor(const Inputs& /*inputs*/, bool /*needsValues*/) const override {
    const py::gil_scoped_acquire gil;
    return runningCommand.attr("build_loader")(number).cast<DataLoader>();
  }
  zoo::SourcePtr open(const Inputs& /*inputs*/) const override { return nullptr; }
};

zoo::Extension extensionFor(const py::handle& command) {
  zoo::Extension extension;
  extension.adaptFile = command.attr("adapt_file").cast<decltype(extension.adaptFile)>();
  extension.adaptPhase = command.attr("adapt_phase").cast<decltype(extension.adaptPhase)>();
  extension.amendRun = [command](zoo::RunConfig& run) {
    const py::gil_scoped_acquire gil;
    BackendOptions& backend = run.trainer.backend;
    const auto [bridge, tracedSteps] =
        command
            .attr("plan_run")(backend.device == DeviceKind::Csx, backend.goal == Goal::Validate,
                              backend.goal == Goal::Compile)
            .cast<std::pair<py::object, int64_t>>();
    backend.tracedSteps = tracedSteps;
    if (!bridge.is_none()) run.trainer.loggers.insert(run.trainer.loggers.begin(), std::make_shared<Bridge>(bridge));
  };
  return extension;
}

int runCommand(const py::handle& command, const std::string& program, std::vector<std::string> arguments) {
  if (zoo::modelRegistry().find("python") == nullptr) {
    zoo::modelRegistry().add<PythonModelConfig>({"python"}, "What `model_fn` makes");
    zoo::dataRegistry().add<PythonDataConfig>({"python"}, "What `train_data_fn` or `eval_data_fn` makes");
  }
  CLI::App app("", program);
  const TrainCommands commands(app);
  arguments.insert(arguments.begin(), "run");
  if (const std::optional<Status> status = parseArguments(app, arguments)) return static_cast<int>(*status);
  runningCommand = command;
  const zoo::Extension extension = extensionFor(command);
  const py::gil_scoped_release release;
  return static_cast<int>(commands.run(extension));
}

}  // namespace

void bindCommand(py::module_& module) { module.def("run_command", runCommand); }

}  // namespace waferloom::python
