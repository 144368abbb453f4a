#include <ATen/ops/full.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "support/error.h"
#include "support/text.h"
#include "trainer/training_state.h"

namespace waferloom {
namespace {

constexpr std::string_view kWeightsOnly = "To take only its weights, add --load_checkpoint_states model";
constexpr std::string_view kRelax = "To load what fits, set checkpoint.disable_strict_checkpoint_loading";

std::string_view majorAndMinor(std::string_view version) {
  return version.substr(0, version.find('.', version.find('.') + 1));
}

/// Each part checks its entry of the checkpoint, and notes the changes that it would make.
class Restorer {
 public:
  Restorer(const OpenCheckpoint& checkpoint, const Checkpointing& options, Backend& backend)
      : path_(checkpoint.path.string()), state_(checkpoint.file.state), options_(options), backend_(backend) {}

  void checkVersion() const {
    const State* recorded = findMetadata(state_, "version");
    if (recorded == nullptr || !recorded->toSettings().is_string()) return;
    const std::string version = recorded->toSettings();
    if (version.find('+') != std::string::npos || majorAndMinor(version) == majorAndMinor(kModelZooRelease)) return;
    const std::string difference =
        fmt::format("is from Model Zoo {}, and waferloom follows {}", printable(version), kModelZooRelease);
    if (options_.hasStrictVersion) refuse("{}. To load it anyway, set checkpoint.strict_version to false", difference);
    spdlog::warn("{} {}", path_, difference);
  }

  /// Returns the tensors that it sets.
  std::set<const c10::TensorImpl*> model() {
    const State* stored = entry("model");
    if (stored == nullptr) return {};
    const std::string prefix = std::string(kModelPrefix) + ".";
    const bool hasPrefix =
        std::ranges::all_of(stored->entries(), [&](const auto& entry) { return entry.first.starts_with(prefix); });
    std::map<std::string, const State*> unused;
    for (const auto& [name, leaf] : stored->entries()) unused[hasPrefix ? name : prefix + name] = &leaf;

    // A tied tensor may be stored under any of its names, or under several.
    std::map<const c10::TensorImpl*, std::pair<std::string, State::Tensor>> loaded;
    std::set<const c10::TensorImpl*> stated;
    for (const auto& [name, tensor] : backend_.learner().modelTensors()) {
      const auto found = unused.extract(name);
      if (found.empty()) continue;
      stated.insert(tensor.unsafeGetTensorImpl());
      const State::Tensor& source = asTensor(name, *found.mapped());
      if (const std::optional<std::string> difference = misfit(tensor, name, source)) {
        mismatch("{}", *difference);
        continue;
      }
      const auto [first, isFirst] = loaded.try_emplace(tensor.unsafeGetTensorImpl(), name, source);
      if (isFirst) {
        copy(tensor, source);
      } else if (!source.read().to(at::kFloat).equal(first->second.second.read().to(at::kFloat))) {
        mismatch("has different values for '{}' and '{}', which are one tensor in this model", first->second.first,
                 name);
      }
    }
    std::vector<std::string> missing;
    for (const auto& [name, tensor] : backend_.learner().modelTensors())
      if (!stated.contains(tensor.unsafeGetTensorImpl())) missing.push_back(name);
    if (stated.empty()) refuse("has none of the model's tensors, such as {}", firstFew(missing));
    if (loaded.empty()) refuse("has no tensor that fits this model");
    if (!missing.empty()) mismatch("lacks the model's {}", firstFew(missing));
    if (const auto extra = std::views::keys(unused); !extra.empty())
      mismatch("has {}, which the model lacks", firstFew({extra.begin(), extra.end()}));
    return {std::views::keys(loaded).begin(), std::views::keys(loaded).end()};
  }

  void optimizer(Optimization& optimization) {
    const State* stored = entry("optimizer");
    if (stored == nullptr) return;
    const State::List& storedGroups = require(*stored, "optimizer", "param_groups").items();
    std::vector<size_t> storedSizes;
    std::vector<size_t> sizes;
    for (const State& group : storedGroups)
      storedSizes.push_back(require(group, "a parameter group", "params").items().size());
    for (const ParameterGroup& group : optimization.groups()) sizes.push_back(group.parameters.size());
    if (storedSizes != sizes)
      refuse("has parameter groups of {} tensors, and this run has {}. {}", storedSizes, sizes, kWeightsOnly);

    for (size_t i = 0; i < sizes.size(); ++i) {
      ParameterGroup& group = optimization.groups()[i];
      for (size_t j = 0; j < sizes[i]; ++j) {
        const std::string index = storedGroups[i].find("params")->items()[j].describe();
        slots(optimization.optimizer(), group, group.parameters[j], require(*stored, "optimizer", "state").find(index));
      }
      groupSettings(optimization, group, storedGroups[i], fmt::format("optimizer.param_groups.{}", i));
    }
  }

  void schedulers(std::vector<Schedule>& schedules) {
    const State* older = state_.find("lr_scheduler");
    if (schedules.empty() || (older == nullptr && entry("schedulers") == nullptr)) return;
    const State::List stored = older != nullptr ? State::List{*older} : entry("schedulers")->items();
    if (stored.size() != schedules.size())
      refuse("has {} scheduler(s), and this run has {}. {}", stored.size(), schedules.size(), kWeightsOnly);
    for (size_t i = 0; i < stored.size(); ++i) {
      const std::string key = fmt::format("schedulers.{}", i);
      copy(schedules[i].steps, constant(count(require(stored[i], key, "last_epoch"), key + ".last_epoch"), at::kLong));
      schedulerSettings(schedules[i].scheduler, stored[i], key);
    }
  }

  /// A scale that is not dynamic is a setting of the precision, which a checkpoint does not override.
  void scaler(const LossScaler& scaler) {
    const State* stored = scaler.isDynamic() ? entry("grad_scaler") : nullptr;
    if (stored == nullptr || stored->find("steps_since_rescale") == nullptr) return;
    for (const auto& [name, tensor] : scaler.state())
      if (const State* value = stored->find(name)) {
        const double number = valueAt(*value, "grad_scaler." + name).number(Bounds::nonNegative());
        copy(tensor, constant(name == "loss_scale" ? scaler.withinRange(number) : number, tensor.scalar_type()));
      }
  }

  void dataPosition(DataLoader& loader) {
    const State* stored = entry("dataloader");
    if (stored == nullptr) return;
    if (stored->find("samples_streamed") == nullptr)
      refuse("has the position of another kind of data loader; leave 'dataloader' out of --load_checkpoint_states");
    const State* dataset = stored->find("dataset");
    const Settings settings = loader.settings();
    for (const auto& [key, value] : settings.items())
      if (const State* before = dataset != nullptr ? dataset->find(key) : nullptr;
          before != nullptr && before->toSettings() != value)
        mismatch("has a position in other data: its {} is {}, and this run's is {}. {}", key,
                 toJsonText(before->toSettings()), toJsonText(value), kWeightsOnly);
    changes_.emplace_back([&loader, position = count(*stored->find("samples_streamed"),
                                                     "dataloader.samples_streamed")] { loader.seek(position); });
  }

  int64_t globalStep() const {
    const State* stored = entry("global_step");
    return stored != nullptr ? count(*stored, "global_step") : 0;
  }

  int64_t sparsityStep() const {
    const std::vector<SparsityConfig>& algorithms = backend_.learner().recipe().sparsity;
    const State* stored = std::ranges::any_of(algorithms, &SparsityConfig::isDynamic) ? entry("sparsity") : nullptr;
    if (stored == nullptr) return 0;
    for (const State& algorithm : stored->as<State::List>() != nullptr ? stored->items() : State::List{*stored})
      if (const State* step = algorithm.find("step")) return count(*step, "sparsity.step");
    spdlog::info("{} has only static masks, so the schedule of sparsity starts afresh", path_);
    return 0;
  }

  void randomState(int64_t globalStep) {
    RandomState random = {backend_.randomState().seed, globalStep * backend_.learner().recipe().batchesPerUpdate};
    if (const State* stored = state_.find("random_state")) {
      random.trainingBatches =
          count(require(*stored, "random_state", "training_batches"), "random_state.training_batches");
      const int64_t seed =
          valueAt(require(*stored, "random_state", "seed"), "random_state.seed").integer(kLowest, kHighest);
      if (options_.restoresSettings && std::cmp_not_equal(seed, std::exchange(random.seed, seed)))
        spdlog::info("Going on with the checkpoint's seed, {}", random.seed);
    }
    changes_.emplace_back([this, random] { backend_.randomState() = random; });
  }

  void apply() const {
    for (const std::function<void()>& change : changes_) change();
  }

 private:
  static constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail(Status::InvalidInput, "{} {}", path_, fmt::format(format, std::forward<Args>(args)...));
  }

  template <typename... Args>
  void mismatch(fmt::format_string<Args...> format, Args&&... args) const {
    const std::string difference = fmt::format(format, std::forward<Args>(args)...);
    if (options_.isStrict) refuse("{}. {}", difference, kRelax);
    spdlog::warn("{} {}", path_, difference);
  }

  const State* entry(const std::string& key) const {
    const State* found = state_.find(key);
    if (found == nullptr) spdlog::info("No '{}' is loaded from {}, so that starts afresh", key, path_);
    return found;
  }

  const State& require(const State& owner, const std::string& ownerName, const std::string& key) const {
    if (owner.find(key) == nullptr) refuse("has no '{}' in {}. {}", key, ownerName, kWeightsOnly);
    return *owner.find(key);
  }

  /// So that a stored value is checked, and placed in an error, as one of a config is.
  YamlValue valueAt(const State& stored, const std::string& key) const {
    return YamlValue::fromSettings(stored.toSettings(), path_ + ": " + key);
  }
  int64_t count(const State& stored, const std::string& key) const {
    return valueAt(stored, key).integer(0, int64_t{1} << 48);
  }

  static State::Tensor constant(const at::Scalar& value, at::ScalarType type) {
    return *State(at::full({}, value, type)).as<State::Tensor>();
  }

  const State::Tensor& asTensor(const std::string& name, const State& stored) const {
    const auto* tensor = stored.as<State::Tensor>();
    if (tensor == nullptr)
      fail(Status::Unsupported, "{}: '{}' is {}, where a tensor is needed", path_, name, stored.describe());
    return *tensor;
  }

  static std::optional<std::string> misfit(const at::Tensor& wanted, const std::string& name,
                                           const State::Tensor& stored) {
    if (stored.sizes == wanted.sizes() && at::isFloatingType(stored.type) == wanted.is_floating_point())
      return std::nullopt;
    return fmt::format("has {} for '{}', which is {} in this run", stored.describe(), name,
                       State::Tensor{wanted.sizes().vec(), wanted.scalar_type()}.describe());
  }

  void copy(const at::Tensor& destination, const State::Tensor& source) {
    changes_.emplace_back([=, this] { backend_.hostView(destination).copy_(source.read()); });
  }

  void slots(const Optimizer& optimizer, const ParameterGroup& group, const Parameter& parameter, const State* found) {
    State stored = found != nullptr && found->as<State::Map>() != nullptr ? *found : State();
    // Older Adams count steps instead.
    if (const State* step = stored.find("step"); step != nullptr && parameter.state.contains("beta2_power")) {
      const double steps = valueAt(*step, "optimizer.state.step").number();
      for (const size_t i : {0, 1})
        stored.set(fmt::format("beta{}_power", i + 1),
                   State(constant(std::pow(group.settings["betas"][i].get<double>(), steps), at::kFloat)));
      stored.eraseIf([](const std::string& key) { return key == "step"; });
    }
    const auto storedSlots = std::views::keys(stored.entries());
    const auto ownSlots = std::views::keys(parameter.state);
    if (!std::ranges::is_permutation(storedSlots, ownSlots))
      refuse("has the optimizer state [{}] for '{}', and this run's {} has [{}]. {}",
             printable(fmt::to_string(fmt::join(storedSlots, ", "))), parameter.name, optimizer.rule().name,
             fmt::join(ownSlots, ", "), kWeightsOnly);
    for (const auto& [slot, tensor] : parameter.state) {
      const std::string name = joinKeys(parameter.name, slot);
      const State::Tensor& source = asTensor(name, *stored.find(slot));
      if (const std::optional<std::string> difference = misfit(tensor, name, source))
        refuse("{}. {}", *difference, kWeightsOnly);
      copy(tensor, source);
    }
  }

  /// Says what the checkpoint changes, and returns whether that is to be done.
  bool overrides(const Settings& given, const Settings& stored, const std::string& key) const {
    if (!options_.restoresSettings) return false;
    const Settings before = given.flatten();
    const Settings after = stored.flatten();
    for (const auto& [pointer, value] : after.items()) {
      const Settings own = before.value(pointer, Settings());
      if (own == value) continue;
      std::string place = key + pointer;
      std::ranges::replace(place, '/', '.');
      spdlog::warn(
          "{} is {} in the checkpoint, which replaces the {} given. To keep what is given, set "
          "checkpoint.restore_settings to false",
          place, toJsonText(value), toJsonText(own));
    }
    return true;
  }

  /// A scheduled value is stored as a tensor.
  void warnIfScheduled(const State& stored, double given, const std::string& key) const {
    if (const Settings value = stored.toSettings();
        stored.as<State::Tensor>() != nullptr && value.is_number() && value != given)
      spdlog::warn("A scheduler had brought {} to {:g} in {}. This run has none for it, and goes on with {:g}", key,
                   value.get<double>(), path_, given);
  }

  void groupSettings(const Optimization& optimization, ParameterGroup& group, const State& stored,
                     const std::string& key) {
    Settings merged = group.settings;
    for (const auto& [name, value] : merged.items())
      if (const State* found = stored.find(name); found != nullptr && found->as<State::Tensor>() == nullptr)
        value = found->toSettings();
    // What a scheduler sets, in either run, is no setting.
    for (const Scheduler::Target target : Scheduler::kTargets)
      if (optimization.scheduleOf(group, target) != nullptr) {
        merged[settingFor(target)] = group.settings[settingFor(target)];
      } else if (const State* before = stored.find(settingFor(target));
                 before != nullptr && !group.parameters.empty()) {
        warnIfScheduled(*before, optimization.valueOf(group, target, at::kCPU).item<double>(),
                        joinKeys(key, settingFor(target)));
      }
    merged = optimization.optimizer().readGroupSettings(valueAt(State(merged), key));
    if (overrides(group.settings, merged, key)) changes_.emplace_back([&group, merged] { group.settings = merged; });

    constexpr const char* kScale = "adjust_learning_rate";
    const double scale =
        stored.find(kScale) == nullptr ? 1 : valueAt(*stored.find(kScale), key).number(Bounds::nonNegative());
    if (overrides({{kScale, group.rateScale}}, {{kScale, scale}}, key))
      changes_.emplace_back([&group, scale] { group.rateScale = scale; });
  }

  void schedulerSettings(Scheduler& scheduler, const State& stored, const std::string& key) {
    const std::optional<Settings> config = scheduler.configFrom(stored.toSettings());
    if (!config) {
      spdlog::warn("{} of {} is not a {} like this run's, so only its count of steps is loaded", key, path_,
                   scheduler.name());
      return;
    }
    const Settings own = scheduler.configFrom(scheduler.state(0).toSettings()).value();
    if (*config != own && overrides(own, *config, key))
      changes_.emplace_back(
          [&scheduler, restored = Scheduler::read(valueAt(State(*config), key))] { scheduler = restored; });
  }

  std::string path_;
  const State& state_;
  const Checkpointing& options_;
  Backend& backend_;
  std::vector<std::function<void()>> changes_;
};

}  // namespace

Restored restoreTrainingState(const OpenCheckpoint& checkpoint, const Checkpointing& options, Backend& backend,
                              DataLoader* training) {
  Restorer restorer(checkpoint, options, backend);
  if (!checkpoint.file.isOurs) restorer.checkVersion();
  Restored restored;
  restored.weights = restorer.model();
  if (backend.learner().canTrain()) {
    Optimization& optimization = backend.learner().optimization();
    // One that the host steps has its state there, and loads it in a callback.
    if (optimization.optimizer().host() == nullptr) restorer.optimizer(optimization);
    restorer.schedulers(optimization.schedules());
    if (optimization.scaler()) restorer.scaler(*optimization.scaler());
  }
  if (training != nullptr) restorer.dataPosition(*training);
  restored.globalStep = restorer.globalStep();
  restored.sparsityStep = restorer.sparsityStep();
  restorer.randomState(restored.globalStep);
  restorer.apply();
  return restored;
}

}  // namespace waferloom
