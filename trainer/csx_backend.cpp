// Traces each kind of step once, compiles it, and then only moves batches and results through external memory.
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros_like.h>
#include <fmt/ranges.h>
#include <mlir/IR/BuiltinOps.h>
#include <spdlog/spdlog.h>

#include "frontend/device.h"
#include "frontend/graph.h"
#include "ir/program/executable_file.h"
#include "runtime/compiler.h"
#include "runtime/report.h"
#include "runtime/simulated_wafer.h"
#include "support/error.h"
#include "support/random.h"
#include "trainer/backend.h"

namespace waferloom {
namespace {

std::string gradientName(const Parameter& parameter) { return "gradient." + parameter.name; }
std::string inputName(const std::string& program, const std::string& key) { return program + ".input." + key; }
std::string outputName(const std::string& program, const std::string& key) { return program + ".output." + key; }

/// "model.fc.weight" belongs to "model.fc". The optimizer's state belongs to no module.
std::string moduleOf(const std::string& stateName) {
  return stateName.starts_with("model.") ? stateName.substr(0, stateName.rfind('.')) : "";
}

std::vector<std::string> programsOf(const std::string& step) {
  return step == "train" ? std::vector<std::string>{"accumulate", "update"} : std::vector{step};
}

class CsxBackend final : public Backend {
 public:
  CsxBackend(const Recipe& recipe, BackendOptions options)
      : options_(std::move(options)), seed_(recipe.seed), wafer_(options_.engine, options_.compile.wafer) {
    requireGridOnWafer(options_.compile);
    training_.record(std::string(kInitProgram), [&](csx::EntryPoint& entry) {
      learner_ = std::make_unique<Learner>(recipe, csx::device());
      for (const auto& [name, tensor] : learner_->state()) entry.keep(name, tensor, moduleOf(name));
      for (const Parameter& parameter : learner_->parameters())
        entry.keep(gradientName(parameter), gradients_[parameter.name] = at::zeros_like(parameter.value));
    });
  }

  void prepareTraining(const Tensors& example) override {
    training_.record("accumulate", [&](csx::EntryPoint& entry) {
      declareOutput(entry, "accumulate", "loss", learner_->accumulate(declareInputs(entry, "accumulate", example)));
      for (const Parameter& parameter : learner_->parameters()) {
        at::Tensor& gradient = parameter.value.mutable_grad();
        if (!gradient.defined()) continue;
        entry.addTo(gradientName(parameter), gradient);
        gradient = gradients_.at(parameter.name);
      }
    });
    training_.record("update", [&](csx::EntryPoint& /*entry*/) {
      learner_->update();
      for (const auto& [name, gradient] : gradients_) gradient.zero_();
    });
    build(training_, "train", example);
  }

  void prepareForward(const std::string& name, const Tensors& example,
                      const std::vector<std::string>& outputs) override {
    csx::Graph graph;
    graph.record(name, [&](csx::EntryPoint& entry) {
      const Tensors results = learner_->evaluate(declareInputs(entry, name, example));
      for (const std::string& key : outputs) {
        if (!results.contains(key)) fail(Status::InvalidInput, "the model gives no output named '{}'", key);
        declareOutput(entry, name, key, results.at(key));
      }
    });
    build(graph, name, example);
  }

  float accumulate(const Tensors& batch) override { return forward("accumulate", batch).at("loss").item<float>(); }

  void update() override {
    start();
    run("update");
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
    Tensors outputs;
    for (const auto& [key, traced] : signature.outputs) outputs[key] = external(outputName(name, key), traced).clone();
    return outputs;
  }

  Tensors weights() override {
    start();
    Tensors weights;
    for (const Parameter& parameter : learner_->parameters())
      weights[parameter.name] = external(parameter.name, parameter.value).clone();
    return weights;
  }

  Tensors gradients() override {
    start();
    Tensors gradients;
    for (const Parameter& parameter : learner_->parameters())
      if (parameter.value.grad().defined())
        gradients[parameter.name] = external(gradientName(parameter), parameter.value).clone();
    return gradients;
  }

  const Learner& learner() const override { return *learner_; }

  void announce(const std::map<std::string, int64_t>& runs) override {
    std::map<std::string, int64_t> programRuns = {{std::string(kInitProgram), 1}};
    for (const auto& [name, count] : runs)
      for (const std::string& program : programsOf(name)) programRuns[program] = count;
    wafer_.announce(programRuns);
  }

  std::optional<double> simulatedSamplesPerSecond(const std::string& name) const override {
    const auto& [batchSize, estimatedRate] = steps_.at(name);
    double cycles = 0;
    for (const std::string& program : programsOf(name)) {
      const std::optional<int64_t> counted = wafer_.countedCycles(program);
      if (!counted) return estimatedRate;
      cycles += static_cast<double>(*counted);
    }
    return static_cast<double>(batchSize) / options_.compile.wafer.stepSeconds(cycles);
  }

 private:
  /// A program's csx tensors, kept for their shapes and types.
  struct Signature {
    Tensors inputs;
    Tensors outputs;
    int64_t runs = 0;
  };

  struct Step {
    int64_t batchSize = 0;
    double estimatedSamplesPerSecond = 0;
  };

  Tensors declareInputs(csx::EntryPoint& entry, const std::string& program, const Tensors& example) {
    Tensors& inputs = signatures_[program].inputs;
    for (const auto& [key, tensor] : example) inputs[key] = entry.input(inputName(program, key), tensor);
    return inputs;
  }

  void declareOutput(csx::EntryPoint& entry, const std::string& program, const std::string& key,
                     const at::Tensor& tensor) {
    entry.output(outputName(program, key), tensor);
    signatures_[program].outputs[key] = tensor;
  }

  void build(const csx::Graph& graph, const std::string& name, const Tensors& example) {
    for (const auto& [state, tensor] : learner_->state())
      if (!csx::isKeptAs(tensor, state))
        fail(Status::Unsupported, "the step gives '{}' new storage; change it in place instead, as with copy_", state);
    const CompileJob job = {.name = name,
                            .batchSize = example.begin()->second.size(0),
                            .options = options_.compile,
                            .modelDir = options_.modelDir,
                            .dumpIr = options_.dumpIr,
                            .engine = options_.engine};
    if (options_.goal == Goal::Validate) {
      validateGraph(graph.module(), job.dumpFolder());
      spdlog::info("Traced and verified the {} graph", name);
      return;
    }
    const Compiled compiled = compileToFiles(graph.module(), job);
    steps_[name] = {job.batchSize, compiled.samplesPerSecond};
    if (options_.goal == Goal::Compile) return;
    wafer_.load(loadExecutable(compiled.executable));
    const csx::HostInputs& inputs = graph.hostInputs();
    for (const auto& [constant, tensor] : inputs.constants) external(constant, tensor).copy_(tensor);
    randomKeys_.insert(inputs.randomKeys.begin(), inputs.randomKeys.end());
  }

  /// A host tensor over the bytes of one in external memory.
  at::Tensor external(const std::string& name, const at::Tensor& like) {
    const std::span<std::byte> bytes = wafer_.memory().tensor(name, like.numel() * like.element_size());
    return at::from_blob(bytes.data(), like.sizes(), at::dtype(like.scalar_type()));
  }

  void start() {
    if (!std::exchange(isStarted_, true)) run(std::string(kInitProgram));
  }

  /// Random numbers depend on the seed, the program, how often it has run, the op and the element, and on nothing else.
  void run(const std::string& program) {
    const uint64_t key = random::bits(random::keyFor(seed_, program), signatures_[program].runs++);
    uint64_t op = 0;
    for (const std::string& name : randomKeys_[program]) {
      const uint64_t opKey = random::bits(key, op++);
      std::memcpy(wafer_.memory().tensor(name, sizeof opKey).data(), &opKey, sizeof opKey);
    }
    wafer_.run(program);
  }

  BackendOptions options_;
  uint64_t seed_;
  csx::Graph training_;
  std::unique_ptr<Learner> learner_;
  Tensors gradients_;
  std::map<std::string, Signature> signatures_;
  std::map<std::string, std::vector<std::string>> randomKeys_;
  std::map<std::string, Step> steps_;
  SimulatedWafer wafer_;
  bool isStarted_ = false;
};

}  // namespace

std::unique_ptr<Backend> makeCsxBackend(const Recipe& recipe, const BackendOptions& options) {
  return std::make_unique<CsxBackend>(recipe, options);
}

}  // namespace waferloom
