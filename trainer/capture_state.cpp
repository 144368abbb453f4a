#include <ATen/ops/full.h>

#include "support/error.h"
#include "trainer/training_state.h"

namespace waferloom {
namespace {

std::optional<double> findDiverged(const at::Tensor& tensor, bool mayBeInfinite) {
  if (!tensor.is_floating_point() || tensor.numel() == 0) return std::nullopt;
  // Any NaN or infinity shows in an extreme, and finding those needs no memory.
  for (const at::Tensor& extreme : {tensor.min(), tensor.max()})
    if (const auto value = extreme.item<double>(); mayBeInfinite ? std::isnan(value) : !std::isfinite(value))
      return std::isnan(value) ? std::abs(value) : value;
  return std::nullopt;
}

class Capture {
 public:
  Capture(Backend& backend, int64_t globalStep) : backend_(backend), globalStep_(globalStep) {}

  State model() const {
    State::Map tensors;
    // A buffer may well hold infinities, as a mask does.
    for (const auto& [name, tensor] : backend_.learner().modelTensors())
      tensors.entries.emplace_back(name, view(name, tensor, /*mayBeInfinite=*/!tensor.requires_grad()));
    return State(std::move(tensors));
  }

  State optimizer(Optimization& optimization) const {
    State::Map slots = {.hasIntegerKeys = true};
    State::List groups;
    for (const ParameterGroup& group : optimization.groups()) {
      Settings indices = Settings::array();
      for (const Parameter& parameter : group.parameters) {
        indices.push_back(slots.entries.size());
        slots.entries.emplace_back(indices.back().dump(), views(parameter.name, parameter.state));
      }
      groups.push_back(settingsOf(optimization, group));
      groups.back().set("params", State(indices));
    }
    State state;
    state.set("state", State(std::move(slots)));
    state.set("param_groups", State(std::move(groups)));
    return state;
  }

  State schedulers(Optimization& optimization) const {
    std::vector<double> scales;
    for (const ParameterGroup& group : optimization.groups()) scales.push_back(group.rateScale);
    State::List states;
    for (const Schedule& schedule : optimization.schedules())
      states.push_back(schedule.scheduler.state(backend_.hostView(schedule.steps).item<int64_t>(), scales));
    return State(std::move(states));
  }

  State views(const std::string& owner, const Tensors& tensors) const {
    State state;
    for (const auto& [slot, tensor] : tensors)
      state.set(slot, view(joinKeys(owner, slot), tensor, /*mayBeInfinite=*/false));
    return state;
  }

 private:
  State view(const std::string& name, const at::Tensor& tensor, bool mayBeInfinite) const {
    const at::Tensor host = backend_.hostView(tensor);
    const auto read = [=, step = globalStep_, &precision = backend_.learner().recipe().precision] {
      if (const std::optional<double> value = findDiverged(host, mayBeInfinite))
        fail(Status::RunFailed, "'{}' holds {} after step {}, so no checkpoint is saved; {}", name, *value, step,
             precision.adviceOnDivergence());
      return at::Tensor(host);
    };
    return State(State::Tensor{host.sizes().vec(), host.scalar_type(), read});
  }

  /// A scheduled value is that of the coming update, as a tensor.
  State settingsOf(const Optimization& optimization, const ParameterGroup& group) const {
    State state(group.settings);
    for (const Scheduler::Target target : Scheduler::kTargets)
      if (optimization.scheduleOf(group, target) != nullptr)
        state.set(settingFor(target),
                  State(optimization.valueOf(group, target, at::kCPU, std::bind_front(&Backend::hostView, &backend_))));
    if (!group.tags.empty()) state.set("tags", State(Settings(group.tags)));
    if (group.rateScale != 1) state.set("adjust_learning_rate", State(Settings(group.rateScale)));
    return state;
  }

  Backend& backend_;
  int64_t globalStep_;
};

/// The place in a list of levels follows from the step, so that is all there is to store.
State sparsityState(const std::vector<SparsityConfig>& algorithms, int64_t step) {
  State::List states(algorithms.size());
  for (size_t i = 0; i < states.size(); ++i) {
    if (!algorithms[i].isDynamic()) continue;
    states[i].set("step", State(at::full({}, step, at::kLong)));
    states[i].set("sparsity", State());
  }
  return State(std::move(states));
}

}  // namespace

State captureTrainingState(Backend& backend, int64_t globalStep, int64_t sparsityStep, const DataLoader* training) {
  const Capture capture(backend, globalStep);
  State state;
  state.set("model", capture.model());
  if (training != nullptr) {
    Settings dataset = training->settings();
    // Only Model Zoo's checkpoints know data by where it lies. Ours know it by its contents, so it may move.
    dataset.erase("data_dir");
    dataset["batch_size"] = training->batchSize();
    state.set(
        "dataloader",
        State(Settings{{"samples_streamed", training->samplesStreamed()}, {"__version__", 1}, {"dataset", dataset}}));
  }
  if (backend.learner().canTrain()) {
    Optimization& optimization = backend.learner().optimization();
    state.set("optimizer", capture.optimizer(optimization));
    if (!optimization.schedules().empty()) state.set("schedulers", capture.schedulers(optimization));
    if (optimization.scaler()) state.set("grad_scaler", capture.views("grad_scaler", optimization.scaler()->state()));
  }
  if (const auto& sparsity = backend.learner().recipe().sparsity; !sparsity.empty())
    state.set("sparsity", sparsityState(sparsity, sparsityStep));
  state.set("global_step", State(Settings(globalStep)));
  const RandomState& random = backend.randomState();
  state.set("random_state",
            State(Settings{{"seed", static_cast<int64_t>(random.seed)}, {"training_batches", random.trainingBatches}}));
  return state;
}

}  // namespace waferloom
