// A run's state in the layout of Model Zoo's checkpoints. It is the same whatever the device, grid or strategy.
#pragma once

#include <set>

#include "trainer/checkpoint_folder.h"
#include "trainer/data_loader.h"
#include "trainer/step/backend.h"

namespace waferloom {

/// Its tensors are views of the backend's, so it holds only until the next step. Reading one that training has made
/// infinite or NaN is an error, which keeps such a state from being saved.
State captureTrainingState(Backend& backend, int64_t globalStep, int64_t sparsityStep, const DataLoader* training);

struct Restored {
  int64_t globalStep = 0;
  int64_t sparsityStep = 0;
  /// Those of the model's tensors that the checkpoint has set.
  std::set<const c10::TensorImpl*> weights;
};

/// Checks all of it against the model, the optimizer and the data before it changes any.
Restored restoreTrainingState(const OpenCheckpoint& checkpoint, const Checkpointing& options, Backend& backend,
                              DataLoader* training);

}  // namespace waferloom
