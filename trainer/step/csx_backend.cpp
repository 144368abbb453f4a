// Traces each kind of step once, compiles it, and then only moves batches and results through external memory.
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros_like.h>
#include <fmt/ranges.h>
#include <mlir/IR/BuiltinOps.h>
#include <spdlog/spdlog.h>

#include "frontend/device.h"
#include "frontend/pending.h"
#include "frontend/work.h"
#include "runtime/compiler.h"
#include "runtime/simulated_wafer.h"
#include "support/error.h"
#include "support/random.h"
#include "support/text.h"
#include "trainer/ranks/ranks.h"
#include "trainer/step/backend.h"
#include "trainer/step/shared_compile.h"

namespace waferloom {
namespace {

constexpr const char* kInit = "init";

std::string gradientName(const Parameter& parameter) { return "gradient." + parameter.name; }
std::string inputName(const std::string& program, const std::string& key) { return program + ".input." + key; }
std::string outputName(const std::string& program, size_t closure, const std::string& key) {
  return fmt::format("{}.output.{}.{}", program, closure, key);
}

/// "model.fc.weight" belongs to "model.fc". The optimizer's state belongs to no module.
std::string moduleOf(const std::string& stateName) {
  return stateName.starts_with("model.") ? stateName.substr(0, stateName.rfind('.')) : "";
}

class CsxBackend final : public Backend {
 public:
  CsxBackend(const Recipe& recipe, BackendOptions options)
      : Backend(recipe.seed),
        options_(std::move(options)),
        initialization_(recipe.precision.halfFormat()),
        wafer_(options_.engineOfRank(), options_.compile.wafer) {
    requireGridOnWafer(options_.compile);
    initialization_.record(kInit, [&](csx::EntryPoint& entry) {
      learner_ = std::make_unique<Learner>(recipe, csx::device());
      for (const auto& [name, tensor] : learner_->state()) entry.keep(name, tensor, moduleOf(name));
      for (const Parameter& parameter : learner_->parameters())
        entry.keep(gradientName(parameter), gradients_[parameter.name] = at::zeros_like(parameter.value));
    });
    if (options_.goal != Goal::Run) csx::setPendingAside();
    wafer_.keepHostCodeIn(options_.compileFolder() / "host");
    wafer_.shareWith(Ranks::ofProcess(), options_.compile.wafers);
    if (options_.goal == Goal::Run && !fitsOnHost())
      fail(Status::Unsupported,
           "the model's weights and state need {} of host memory, and the host has {}; use a smaller model, or "
           "--compile_only for an estimate on CSX",
           formatBytes(stateBytes()), formatBytes(static_cast<double>(options_.engine.memoryBytes())));
  }

  void prepareTraining(const Tensors& example) override {
    const std::vector<Parameter> parameters = learner_->optimization().parameters();
    for (const Parameter& parameter : parameters)
      if (isStarted_) hostView(gradients_.at(parameter.name)).zero_();
    const Body accumulate = [&](csx::EntryPoint& entry, const Tensors& batch) {
      for (const Parameter& parameter : parameters) parameter.value.mutable_grad().reset();
      Tensors outputs = learner_->accumulate(batch);
      for (const Parameter& parameter : parameters) {
        at::Tensor& gradient = parameter.value.mutable_grad();
        if (!gradient.defined()) continue;
        entry.addTo(gradientName(parameter), gradient);
        gradient = gradients_.at(parameter.name);
      }
      return outputs;
    };
    csx::Graph graph(precision().halfFormat());
    reportingFailure(kTraining, example, [&] {
      trace(graph, kAccumulate, example, accumulate);
      // Its first step only creates its state.
      if (isUpdatedByHost()) csx::Work::trace({}, learner_->optimization().optimizer().host()->rehearse);
      trace(graph, kUpdate, {}, [&](csx::EntryPoint& /*entry*/, const Tensors& /*batch*/) {
        learner_->update();
        return Tensors();
      });
    });
    build(graph, kTraining, example);
    reportingFailure(kTraining, example, [&] { requireSteadyGraph(kAccumulate, example, accumulate); });
  }

  void prepareValidation(const std::string& name, const Tensors& example) override {
    preparePass(name, example,
                [&](csx::EntryPoint& /*entry*/, const Tensors& batch) { return learner_->validate(batch); });
  }

  void prepareForward(const std::string& name, const Tensors& example,
                      const std::vector<std::string>& outputs) override {
    preparePass(name, example, [&](csx::EntryPoint& /*entry*/, const Tensors& batch) {
      return pick(learner_->infer(batch), outputs);
    });
  }

  Tensors accumulate(const Tensors& batch) override { return forward(kAccumulate, batch); }

  void update() override {
    if (!isUpdatedByHost()) {
      forward(kUpdate, {});
      return;
    }
    start();
    csx::beginUpdate();
    learner_->update();
    csx::runPending();
    for (StepClosure& closure : learner_->takeClosures()) {
      for (auto& [key, value] : closure.values) value = value.cpu().to(csx::storedType(value.scalar_type()));
      closure.use(closure.values);
    }
  }

  Tensors forward(const std::string& name, const Tensors& batch) override {
    start();
    const Signature& signature = signatures_[name];
    for (const auto& [key, traced] : signature.inputs) {
      const auto given = batch.find(key);
      if (given == batch.end()) fail(Status::InvalidInput, "the batch has no '{}'", key);
      if (given->second.sizes() != traced.sizes() || given->second.dtype() != traced.dtype())
        fail(Status::InvalidInput, "'{}' is {} {} in this batch, but the step was compiled for {} {}", key,
             toString(given->second.scalar_type()), given->second.sizes().vec(), toString(traced.scalar_type()),
             traced.sizes().vec());
      external(inputName(name, key), traced).copy_(given->second);
    }
    run(name);
    Tensors values;
    for (size_t i = 0; i < signature.closures.size(); ++i) {
      values.clear();
      for (const auto& [key, traced] : signature.closures[i].values)
        values[key] = external(outputName(name, i, key), traced).clone();
      if (signature.closures[i].use) signature.closures[i].use(values);
    }
    return values;
  }

  void start() override {
    if (options_.goal != Goal::Run)
      fail(Status::InvalidInput, "nothing has a value under compile_only or validate_only");
    // Code between the steps may have read or changed the state.
    csx::runPending();
    if (isStarted_) return;
    buildInitialization();
    run(kInit);
    isStarted_ = true;
  }

  Learner& learner() override { return *learner_; }

  at::Tensor hostView(const at::Tensor& state) override {
    if (csx::stateNameOf(state).empty())
      fail(Status::InvalidInput, "this tensor is no parameter, buffer or state of the optimizer");
    start();
    return csx::valueOf(*csx::cellOf(state)).view(state.sizes());
  }

  void announce(const std::map<std::string, int64_t>& runs) override {
    std::map<std::string, int64_t> programRuns;
    if (!isStarted_) programRuns[kInit] = 1;
    for (const auto& [name, count] : runs)
      for (const auto& [program, runsPerStep] : programsOf(name))
        if (isLoaded(program)) programRuns[program] = count * runsPerStep;
    wafer_.announce(programRuns);
  }

  std::optional<SimulatedSpeed> simulatedSpeed(const std::string& name) const override {
    const Step& step = steps_.at(name);
    // The cycle engine counts the micro-batches of several wafers one after the other.
    const double seconds =
        options_.compile.wafers > 1 ? step.estimatedSeconds : countedSeconds(name).value_or(step.estimatedSeconds);
    return SimulatedSpeed{static_cast<double>(step.samples) / seconds,
                          step.utilization * step.estimatedSeconds / seconds};
  }

 private:
  using Body = std::function<Tensors(csx::EntryPoint&, const Tensors& batch)>;

  /// A program's csx tensors, kept for their shapes and types.
  struct Signature {
    Tensors inputs;
    /// The last holds the program's own outputs.
    std::vector<StepClosure> closures;
    std::vector<std::string> randomKeys;
  };

  struct Step {
    int64_t samples = 0;
    double estimatedSeconds = 0;
    double utilization = 0;
    double furtherSeconds = 0;
  };

  const Precision& precision() const { return learner_->recipe().precision; }

  bool isUpdatedByHost() const { return learner_->optimization().optimizer().host() != nullptr; }

  double stateBytes() const {
    double bytes = 0;
    for (const Tensors& tensors : {learner_->state(), gradients_})
      for (const auto& [name, tensor] : tensors)
        bytes += static_cast<double>(tensor.numel()) *
                 static_cast<double>(c10::elementSize(csx::storedType(tensor.scalar_type())));
    return bytes;
  }
  bool fitsOnHost() const { return stateBytes() <= static_cast<double>(options_.engine.memoryBytes()); }

  /// A mask that changes counts at its fullest, and RigL needs the gradients of masked weights too.
  std::map<std::string, WeightUse> weightUses() const {
    std::map<std::string, WeightUse> uses;
    for (const auto& [name, tensor] : learner_->modelTensors())
      if (const double share = learner_->model().routedShareOf(name); share < 1)
        uses[name].routedShare = uses[gradientName({name})].routedShare = share;
    std::vector<float> levels;
    std::ranges::transform(learner_->recipe().sparsity, std::back_inserter(levels), &SparsityConfig::lowestLevel);
    for (const Mask& mask : learner_->masks()) {
      const SparsityConfig& sparsity = learner_->recipe().sparsity[mask.algorithm];
      const double share = 1 - levels[mask.algorithm];
      uses[mask.parameter.name].nonzeroShare = share;
      if (!sparsity.regrowsByGradient()) uses[gradientName(mask.parameter)].nonzeroShare = share;
    }
    return uses;
  }

  /// The update of an optimizer that the host steps is compiled only for the estimate.
  bool isLoaded(const std::string& program) const { return program != kUpdate || !isUpdatedByHost(); }

  /// With how often each runs in one step.
  std::map<std::string, int64_t> programsOf(const std::string& step) const {
    if (step != kTraining) return {{step, 1}};
    return {{kAccumulate, learner_->recipe().batchesPerUpdate}, {kUpdate, 1}};
  }

  std::optional<double> countedSeconds(const std::string& step) const {
    int64_t cycles = 0;
    for (const auto& [program, runs] : programsOf(step)) {
      const std::optional<int64_t> counted = isLoaded(program) ? wafer_.countedCycles(program) : std::nullopt;
      if (!counted) return std::nullopt;
      cycles += *counted * runs;
    }
    return static_cast<double>(cycles) / options_.compile.wafer.clockHz + steps_.at(step).furtherSeconds;
  }

  Signature traceInto(csx::EntryPoint& entry, const std::string& program, const Tensors& example, const Body& body) {
    Signature signature;
    // Those of a trace that failed.
    learner_->takeClosures();
    for (const auto& [key, tensor] : example) signature.inputs[key] = entry.input(inputName(program, key), tensor);
    Tensors outputs = body(entry, signature.inputs);
    signature.closures = learner_->takeClosures();
    signature.closures.push_back({std::move(outputs)});
    for (size_t i = 0; i < signature.closures.size(); ++i)
      for (const auto& [key, tensor] : signature.closures[i].values) entry.output(outputName(program, i, key), tensor);
    return signature;
  }

  void trace(csx::Graph& graph, const std::string& program, const Tensors& example, const Body& body) {
    graph.record(program,
                 [&](csx::EntryPoint& entry) { signatures_[program] = traceInto(entry, program, example, body); });
  }

  void reportingFailure(const std::string& name, const Tensors& example, const std::function<void()>& tracing) const {
    try {
      tracing();
    } catch (const std::exception& error) {
      if (options_.goal != Goal::Validate) reportFailure(error, jobFor(name, example));
      throw;
    }
  }

  /// Only the first trace is compiled, so what later ones would do differently never happens.
  void requireSteadyGraph(const std::string& program, const Tensors& example, const Body& body) {
    csx::Graph graph(precision().halfFormat());
    std::optional<csx::Outline> settled;
    for (int64_t step = csx::Outline::kSettledStep; step <= options_.tracedSteps; ++step) {
      const csx::Outline outline =
          graph.outline(program, [&](csx::EntryPoint& entry) { traceInto(entry, program, example, body); });
      settled ? outline.requireRepeats(*settled, step) : void(settled = outline);
    }
  }

  /// The name goes into those of files, and of tensors in external memory, where it must not reach the state's.
  static void requireFreePassName(const std::string& name) {
    constexpr std::array kTaken = {kInit,      kTraining,   kAccumulate,  kUpdate,      kModelPrefix,
                                   "gradient", "optimizer", "schedulers", "grad_scaler"};
    if (name.empty() || name.find_first_of("./") != std::string::npos || std::ranges::count(kTaken, name) > 0)
      fail(Status::InvalidInput, "a pass cannot be named '{}'; give it one word, other than {}", name,
           fmt::join(kTaken, ", "));
  }

  void preparePass(const std::string& name, const Tensors& example, const Body& body) {
    requireFreePassName(name);
    csx::Graph graph(precision().halfFormat());
    reportingFailure(name, example, [&] { trace(graph, name, example, body); });
    build(graph, name, example);
    reportingFailure(name, example, [&] { requireSteadyGraph(name, example, body); });
  }

  CompileJob jobFor(const std::string& name, const Tensors& example) const {
    const bool trains = name == kTraining;
    const auto first = std::ranges::find_if(example, [](const auto& input) { return input.second.dim() > 0; });
    CompileJob job = options_.jobFor(name, first == example.end() ? 1 : first->second.size(0), trains);
    job.step.batches = trains ? learner_->recipe().batchesPerUpdate : 1;
    job.step.precision = precision().name();
    job.step.plannedSteps = trains ? plannedSteps() : std::nullopt;
    job.step.mostBatches = trains ? batchesPerEpoch() : 1;
    if (const auto ids = example.find("input_ids"); ids != example.end() && ids->second.dim() == 2)
      job.step.tokensPerSample = ids->second.size(1);
    job.options.weightUses = weightUses();
    return job;
  }

  void requireStateInPlace() const {
    for (const auto& [state, tensor] : learner_->state())
      if (csx::stateNameOf(tensor) != state)
        fail(Status::Unsupported, "the step gives '{}' new storage; change it in place instead, as with copy_", state);
  }

  void build(const csx::Graph& graph, const std::string& name, const Tensors& example) {
    reportingFailure(name, example, [&] { requireStateInPlace(); });
    const CompileJob job = jobFor(name, example);
    if (options_.goal == Goal::Validate) {
      validateGraph(graph.module(), job.dumpFolder());
      buildInitialization();
      spdlog::info("Traced and verified the {} graph", name);
      return;
    }
    compileOnEachRank(name, [&] {
      Compiled compiled = compileAndReport(graph.module(), job);
      steps_[name] = {job.step.samples(), compiled.stepSeconds, compiled.utilization, compiled.furtherSeconds};
      buildInitialization();
      std::string digest = compiled.executable.sourceDigest;
      load(std::move(compiled.executable), graph, job.reportToAmend());
      return digest;
    });
  }

  /// It is an executable of its own, since a checkpoint is loaded before the steps are traced with its settings.
  void buildInitialization() {
    if (isInitializationBuilt_) return;
    const CompileJob job = options_.jobFor(kInit);
    if (options_.goal == Goal::Validate) {
      validateGraph(initialization_.module(), job.dumpFolder());
    } else {
      load(compileOrReuse(initialization_.module(), job), initialization_);
    }
    isInitializationBuilt_ = true;
  }

  void load(Executable executable, const csx::Graph& graph, const std::optional<std::filesystem::path>& report = {}) {
    if (options_.goal == Goal::Compile && fitsOnHost())
      for (const Program& program : executable.programs) wafer_.compileForHost(program);
    if (options_.goal != Goal::Run) return;
    std::erase_if(executable.programs, [&](const Program& program) { return !isLoaded(program.name); });
    for (const Program& program : executable.programs) {
      // A program that replaces another may take batches of another shape.
      wafer_.memory().discard(program.name + ".");
      graph.hostInputs().shareWith(wafer_.memory(), graph.module(), program.name);
    }
    wafer_.load(std::move(executable), report);
    for (const auto& [program, keys] : graph.hostInputs().randomKeys) signatures_[program].randomKeys = keys;
  }

  /// A host tensor over the bytes of one in external memory.
  at::Tensor external(const std::string& name, const at::Tensor& like) {
    const at::ScalarType type = csx::storedType(like.scalar_type());
    const auto bytes = like.numel() * static_cast<int64_t>(c10::elementSize(type));
    return at::from_blob(wafer_.memory().tensor(name, bytes).data(), like.sizes(), at::dtype(type));
  }

  void run(const std::string& program) {
    const uint64_t key = nextRandomKey(program);
    uint64_t op = 0;
    for (const std::string& name : signatures_[program].randomKeys) {
      const uint64_t opKey = random::bits(key, op++);
      std::memcpy(wafer_.memory().tensor(name, sizeof opKey).data(), &opKey, sizeof opKey);
    }
    wafer_.run(program);
  }

  BackendOptions options_;
  csx::Graph initialization_;
  std::unique_ptr<Learner> learner_;
  Tensors gradients_;
  std::map<std::string, Signature> signatures_;
  std::map<std::string, Step> steps_;
  SimulatedWafer wafer_;
  bool isInitializationBuilt_ = false;
  bool isStarted_ = false;
};

}  // namespace

void requireRoomOnHost(const Recipe& recipe, const BackendOptions& options) {
  BackendOptions recorded = {.engine = EngineOptions{.hostMemoryBytes = options.engine.hostMemoryBytes}};
  const CsxBackend checked({.model = recipe.model, .optimizer = recipe.optimizer}, std::move(recorded));
}

std::unique_ptr<Backend> makeCsxBackend(const Recipe& recipe, const BackendOptions& options) {
  return std::make_unique<CsxBackend>(recipe, options);
}

}  // namespace waferloom
