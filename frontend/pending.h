// Ops outside any traced step. They wait until a value is needed, and are then compiled and run together.
#pragma once

#include <ATen/core/Tensor.h>

#include "frontend/cell.h"
#include "passes/options.h"
#include "simulator/engine_options.h"
#include "support/float_format.h"

namespace waferloom::csx {

/// Where and how those ops run.
struct DeviceOptions {
  Wafer wafer = loadWafer();
  std::optional<GridSize> grid;
  EngineOptions engine;
  /// What tensors labelled at::kHalf hold.
  FloatFormat half = kFloat16;
};
const DeviceOptions& deviceOptions();
void setDeviceOptions(DeviceOptions options);

/// The recorder that an op would go to now.
Recorder& activeRecorder();
bool isTracing();
/// Runs `body` as if no step were being traced, as for state that has to exist before that step.
void outsideStep(const std::function<void()>& body);
/// Says that an optimizer's ops follow: their numbers change from step to step, and so become inputs of the graph.
void beginUpdate();

void runPending();
/// From now on, what is pending runs only if one of its own values is needed. So the weights of a model that is only
/// compiled are never allocated.
void setPendingAside();

/// The cell's bytes in external memory, once whatever writes them has run.
const at::Tensor& valueOf(Cell& cell);
/// A host tensor with the type and the values of a csx one. It may be a view of those bytes.
at::Tensor readOnHost(const at::Tensor& tensor);
/// Copies from the host straight into external memory. Returns false if that would overtake a recorded op.
bool tryCopyFromHost(const at::Tensor& source, const at::Tensor& destination);
/// A storage that was filled with raw bytes, as by `torch.load`, takes the type of the first tensor over it.
void reinterpretBytes(const at::Tensor& tensor);

}  // namespace waferloom::csx
