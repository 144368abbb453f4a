#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trainer/step/backend_options.h"
#include "trainer/step/learner.h"

namespace waferloom {

/// All that random numbers in a step depend on, beside the op and the element.
struct RandomState {
  uint64_t seed = 0;
  int64_t trainingBatches = 0;
};

/// Simulated: estimated, or once the cycle engine has run the step, counted.
struct SimulatedSpeed {
  double samplesPerSecond = 0;
  /// The model's multiply-adds, as a share of what the whole of all its wafers could do in that time.
  double flopUtilization = 0;
};

/// Runs a recipe's steps on one device. Batches and results are host tensors, and 16-bit results come back as float32.
///
/// Each kind of step is prepared once, for batches shaped like the example. On CSX that traces and compiles it.
class Backend {
 public:
  static constexpr const char* kTraining = "train";

  explicit Backend(uint64_t seed) : random_{seed} {}
  virtual ~Backend() = default;

  /// For the report on the training that is prepared next.
  void planSteps(int64_t steps, int64_t batchesPerEpoch = 1) {
    plannedSteps_ = steps;
    batchesPerEpoch_ = batchesPerEpoch;
  }
  /// Also drops any gradients that are held.
  virtual void prepareTraining(const Tensors& example) = 0;
  /// A forward pass called `name` that calls the hooks, feeds the metrics and gives the scalar outputs.
  virtual void prepareValidation(const std::string& name, const Tensors& example) = 0;
  /// One that only gives `outputs`.
  virtual void prepareForward(const std::string& name, const Tensors& example,
                              const std::vector<std::string>& outputs) = 0;

  /// Adds the batch's gradients to those held, and returns the scalar outputs, "loss" among them.
  virtual Tensors accumulate(const Tensors& batch) = 0;
  /// Uses the gradients up.
  virtual void update() = 0;
  virtual Tensors forward(const std::string& name, const Tensors& batch) = 0;

  /// Gives the state its first values, unless it has them. All that needs them does so by itself.
  virtual void start() {}
  virtual Learner& learner() = 0;
  /// A host tensor over the very bytes of one of the learner's, or of a gradient, to read or to overwrite.
  virtual at::Tensor hostView(const at::Tensor& state) = 0;
  /// Copies of the parameters and their gradients, by name.
  Tensors weights();
  Tensors gradients();

  RandomState& randomState() { return random_; }

  /// Tells the backend how often "train" and each forward pass will run, so that a slow one can say how long it will
  /// take.
  virtual void announce(const std::map<std::string, int64_t>& /*runs*/) {}
  /// For "train" or a forward pass. Absent on the CPU.
  virtual std::optional<SimulatedSpeed> simulatedSpeed(const std::string& /*name*/) const { return std::nullopt; }

 protected:
  static constexpr const char* kAccumulate = "accumulate";
  static constexpr const char* kUpdate = "update";

  const std::optional<int64_t>& plannedSteps() const { return plannedSteps_; }
  int64_t batchesPerEpoch() const { return batchesPerEpoch_; }
  /// For a run of `program` that is about to start. A resumed run gets the keys of the unbroken one.
  uint64_t nextRandomKey(const std::string& program);
  static Tensors pick(const Tensors& outputs, const std::vector<std::string>& names);

 private:
  RandomState random_;
  std::optional<int64_t> plannedSteps_;
  int64_t batchesPerEpoch_ = 1;
  std::map<std::string, int64_t> runsSinceTrainingBatch_;
};

/// Plain eager libtorch: the reference.
std::unique_ptr<Backend> makeCpuBackend(const Recipe& recipe, const BackendOptions& options);
std::unique_ptr<Backend> makeCsxBackend(const Recipe& recipe, const BackendOptions& options);

/// Refuses a recipe whose state alone is more than the host holds. It allocates none of that to find out.
void requireRoomOnHost(const Recipe& recipe, const BackendOptions& options);

inline std::unique_ptr<Backend> makeBackend(const Recipe& recipe, const BackendOptions& options) {
  return (options.device == DeviceKind::Cpu ? makeCpuBackend : makeCsxBackend)(recipe, options);
}

}  // namespace waferloom
