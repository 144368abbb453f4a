#include "trainer/trainer.h"

#include "python/binding/bridge.h"
#include "trainer/trainer_config.h"

namespace waferloom::python {
namespace {

/// Python has an ellipsis for a path that was left out.
CheckpointPath checkpointPathOf(const py::handle& given) {
  if (py::isinstance<py::ellipsis>(given)) return Autoload();
  return given.is_none() ? CheckpointPath(std::nullopt) : given.cast<std::filesystem::path>();
}

/// A config file's trainer has default callbacks and loggers. Python's has only those that it is given.
std::unique_ptr<Trainer> makeTrainer(const YamlValue& init, const std::shared_ptr<Model>& model,
                                     const std::optional<Optimizer>& optimizer,
                                     const std::vector<Scheduler>& schedulers, py::object bridge, int64_t tracedSteps) {
  const auto config = readConfig<TrainerConfig>(init);
  const CallbackContext context = {.isSparse = config.isSparse()};
  TrainerOptions options = config.options(context, /*trains=*/false);
  options.model = model;
  options.optimizer = optimizer;
  options.schedulers = schedulers;
  options.backend.tracedSteps = tracedSteps;
  options.callbacks = buildChosen(config.callbacks, context);
  options.loggers = {std::make_shared<Bridge>(std::move(bridge))};
  for (const std::shared_ptr<Callback>& logger : buildChosen(config.loggers, context))
    options.loggers.push_back(std::dynamic_pointer_cast<Logger>(logger));
  const py::gil_scoped_release release;
  Ranks::join(options.backend.mostRanks()).requireSame("config", withoutKeysOfHost(init.toSettings()));
  return std::make_unique<Trainer>(std::move(options));
}

/// Another trainer may have been made since this one.
template <typename Call>
auto inItsLog(Trainer& trainer, const Call& call) {
  const py::gil_scoped_release release;
  if (trainer.runFolder()) trainer.runFolder()->resumeLog();
  return call();
}

void bindLoops(py::class_<Trainer>& trainers) {
  trainers.def("fit", [](Trainer& trainer, const DataLoader& training, const std::vector<DataLoader>& validation,
                         const py::handle& checkpoint) {
    inItsLog(trainer, [&, path = checkpointPathOf(checkpoint)] { trainer.fit(training, validation, path); });
  });
  trainers.def("validate", [](Trainer& trainer, const DataLoader& loader, const py::handle& checkpoint) {
    return inItsLog(trainer, [&, path = checkpointPathOf(checkpoint)] { return trainer.validate(loader, path); });
  });
  trainers.def("validate_all",
               [](Trainer& trainer, const std::vector<DataLoader>& loaders, const py::list& checkpoints) {
                 std::vector<CheckpointPath> paths;
                 for (const py::handle checkpoint : checkpoints) paths.push_back(checkpointPathOf(checkpoint));
                 inItsLog(trainer, [&] { trainer.validateAll(loaders, paths); });
               });
}

void bindOptimizerState(py::class_<Trainer>& trainers) {
  trainers.def("start", [](Trainer& trainer) { trainer.backend().start(); }, WithoutGil());
  trainers.def("optimizer_state", [](Trainer& trainer) {
    std::vector<std::pair<at::Tensor, Tensors>> state;
    for (const Parameter& parameter : trainer.learner().parameters())
      state.emplace_back(parameter.value, parameter.state);
    return state;
  });
  trainers.def("schedules", [](Trainer& trainer) {
    std::vector<std::pair<Scheduler, at::Tensor>> schedules;
    for (const Schedule& schedule : trainer.learner().optimization().schedules())
      schedules.emplace_back(schedule.scheduler, schedule.steps);
    return schedules;
  });
  trainers.def("note_rate", [](Trainer& trainer, size_t group, double rate) {
    trainer.learner().optimization().groups().at(group).settings["lr"] = rate;
  });
}

}  // namespace

void bindTrainer(py::module_& module) {
  py::class_<Trainer> trainers(module, "Trainer");
  bindLoops(trainers);
  bindOptimizerState(trainers);
  trainers.def(
              "save_checkpoint", [](Trainer& trainer) { return trainer.saveCheckpoint().string(); }, WithoutGil())
      .def("stop", &Trainer::stop)
      .def("log_metrics", &Trainer::logMetrics, WithoutGil())
      .def("after_step", &Trainer::afterStep, WithoutGil())
      .def_property_readonly("global_step", &Trainer::globalStep)
      .def_property_readonly("seed", [](Trainer& trainer) { return trainer.backend().randomState().seed; })
      .def_property_readonly("stage", [](const Trainer& trainer) { return trainer.progress().stage; })
      .def_property_readonly("batch_index", [](const Trainer& trainer) { return trainer.progress().batchIndex; })
      .def_property_readonly("is_log_step", [](const Trainer& trainer) { return trainer.progress().isLogStep; });
  // The hooks get the trainer before its constructor has returned, so what owns it is another object.
  module.def("make_trainer", [](const YamlValue& init, const std::shared_ptr<Model>& model,
                                const std::optional<Optimizer>& optimizer, const std::vector<Scheduler>& schedulers,
                                py::object bridge, int64_t tracedSteps) {
    return py::capsule(makeTrainer(init, model, optimizer, schedulers, std::move(bridge), tracedSteps).release(),
                       [](void* trainer) { delete static_cast<Trainer*>(trainer); });
  });

  py::class_<TensorBoardLogger>(module, "EventFile")
      .def(py::init<std::filesystem::path>())
      .def("add", &TensorBoardLogger::logMetrics)
      .def("flush", &TensorBoardLogger::flush);
}

}  // namespace waferloom::python
