#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trainer/backend_options.h"
#include "trainer/learner.h"

namespace waferloom {

/// Runs a recipe's steps on one device. Batches and results are host tensors.
///
/// Each kind of step is prepared once, for batches shaped like the example. On CSX that traces and compiles it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual void prepareTraining(const Tensors& example) = 0;
  /// A forward pass called `name`, of whose outputs `outputs` are wanted.
  virtual void prepareForward(const std::string& name, const Tensors& example,
                              const std::vector<std::string>& outputs) = 0;

  /// Adds the batch's gradients to those held, and returns its loss.
  virtual float accumulate(const Tensors& batch) = 0;
  /// Uses the gradients up.
  virtual void update() = 0;
  virtual Tensors forward(const std::string& name, const Tensors& batch) = 0;

  /// Copies, by parameter name.
  virtual Tensors weights() = 0;
  virtual Tensors gradients() = 0;

  virtual const Learner& learner() const = 0;
  /// Tells the backend how often "train" and each forward pass will run, so that a slow one can say how long it will
  /// take.
  virtual void announce(const std::map<std::string, int64_t>& /*runs*/) {}
  /// For "train" or a forward pass: estimated, or once the cycle engine has run it, counted. Absent on the CPU.
  virtual std::optional<double> simulatedSamplesPerSecond(const std::string& /*name*/) const { return std::nullopt; }
};

/// Plain eager libtorch: the reference.
std::unique_ptr<Backend> makeCpuBackend(const Recipe& recipe, const BackendOptions& options);
std::unique_ptr<Backend> makeCsxBackend(const Recipe& recipe, const BackendOptions& options);

inline std::unique_ptr<Backend> makeBackend(const Recipe& recipe, const BackendOptions& options) {
  return (options.device == DeviceKind::Cpu ? makeCpuBackend : makeCsxBackend)(recipe, options);
}

}  // namespace waferloom
