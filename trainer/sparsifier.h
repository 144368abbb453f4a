#pragma once

#include <set>

#include "trainer/step/backend.h"

namespace waferloom {

/// Makes and changes a learner's masks. That takes a sort, so it is done on the host, between steps, in the memory that
/// holds the weights. The compiled step only applies the masks.
class Sparsifier {
 public:
  explicit Sparsifier(Backend& backend) : backend_(backend) {}

  /// Updates of the weights, less those skipped for overflow.
  int64_t step() const { return step_; }

  /// After a checkpoint has set these tensors. A weight that came without its mask gets a new one.
  void restore(int64_t step, const std::set<const c10::TensorImpl*>& loaded);
  /// Before any step is run.
  void makeMissingMasks();
  /// The backend's update, and then any change of masks that is due.
  void update();

 private:
  const SparsityConfig& configOf(const Mask& mask) const;
  uint64_t keyFor(const Mask& mask) const;
  void warnOfAnotherLevel(const Mask& mask) const;
  void apply(const Mask& mask) const;

  Backend& backend_;
  int64_t step_ = 0;
  std::set<std::string> made_;
  bool areApplied_ = false;
};

}  // namespace waferloom
