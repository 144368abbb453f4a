#include "frontend/pending.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>
#include <mlir/IR/BuiltinOps.h>

#include "frontend/device.h"
#include "frontend/recorder.h"
#include "frontend/work.h"
#include "runtime/compiler.h"

namespace waferloom::csx {
namespace {

struct Device {
  DeviceOptions options;
  /// Null while nothing is pending.
  std::shared_ptr<Recorder> pending;
  LoadedGraphs loaded;
};

Device& theDevice() {
  // Never destroyed: tensors may outlive static objects.
  static auto* const kDevice = new Device;
  return *kDevice;
}

std::unique_ptr<SimulatedWafer> compileAndLoad(const Work& work) {
  const DeviceOptions& options = deviceOptions();
  CompileJob job;
  job.options.wafer = options.wafer;
  job.options.grid = options.grid;
  job.options.microBatch.mode = MicroBatching::Mode::Whole;
  auto wafer = std::make_unique<SimulatedWafer>(options.engine, options.wafer);
  wafer->load(compileAfresh(work.module(), job));
  return wafer;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): its cells let go of it on the way.
void runOps(std::shared_ptr<Recorder> recorder) {
  if (recorder == theDevice().pending) theDevice().pending.reset();
  const Work work(*recorder);
  if (work.module().getBody()->empty()) return;
  try {
    work.run(theDevice().loaded.find(work, [&] { return compileAndLoad(work); }));
  } catch (...) {
    work.abandon();
    throw;
  }
}

/// A view of the cell's elements as the tensor sees its storage.
at::Tensor viewOn(const at::Tensor& elements, const at::Tensor& tensor) {
  return elements.as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset());
}

}  // namespace

const DeviceOptions& deviceOptions() { return theDevice().options; }

void setDeviceOptions(DeviceOptions options) {
  const std::scoped_lock lock(deviceMutex());
  // A recorder keeps the 16-bit format that it started with.
  if (options.half != deviceOptions().half) setPendingAside();
  theDevice().options = std::move(options);
  theDevice().loaded = {};
}

Recorder& activeRecorder() {
  if (Recorder* step = Recorder::ofStep()) return *step;
  std::shared_ptr<Recorder>& pending = theDevice().pending;
  if (!pending)
    pending = std::make_shared<Recorder>(sharedContext(), "pending", Recorder::Purpose::Pending, deviceOptions().half);
  return *pending;
}

bool isTracing() { return Recorder::ofStep() != nullptr; }

void outsideStep(const std::function<void()>& body) {
  const Recorder::InStep none(nullptr);
  body();
}

void beginUpdate() {
  const std::scoped_lock lock(deviceMutex());
  activeRecorder().beginUpdate();
}

void runPending() {
  const std::scoped_lock lock(deviceMutex());
  if (theDevice().pending) runOps(theDevice().pending);
}

void setPendingAside() {
  const std::scoped_lock lock(deviceMutex());
  const std::shared_ptr<Recorder> recorder = std::exchange(theDevice().pending, nullptr);
  if (!recorder) return;
  // What it reads may change before it runs.
  HostInputs& inputs = recorder->hostInputs();
  for (const auto& [name, cell] : inputs.cells)
    if (cell->hostData.defined() && !cell->producer) inputs.constants[name] = cell->hostData.clone();
}

const at::Tensor& valueOf(Cell& cell) {
  const std::scoped_lock lock(deviceMutex());
  if (cell.producer) runOps(cell.producer);
  if (cell.holds == Cell::Holds::Nothing) return cell.room();
  if (!cell.hostData.defined() || cell.holds == Cell::Holds::LostValue)
    fail(Status::InvalidInput, "a csx tensor {} has no value: {}", cell.shape,
         cell.holds == Cell::Holds::Value
             ? "its step is not run under compile_only or validate_only"
             : "the ops that make it have failed, or it was left over inside a trainer's step");
  return cell.hostData;
}

at::Tensor readOnHost(const at::Tensor& tensor) {
  const std::scoped_lock lock(deviceMutex());
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), tensor.options().device(at::kCPU));
  Cell& cell = *cellOf(tensor);
  if (cell.holds == Cell::Holds::Nothing) return at::zeros(tensor.sizes(), tensor.options().device(at::kCPU));
  const at::Tensor& stored = valueOf(cell);
  if (cell.type == tensor.scalar_type()) return viewOn(stored, tensor).to(cell.type);
  return viewOn(stored.to(cell.type).flatten().view(tensor.scalar_type()), tensor);
}

bool tryCopyFromHost(const at::Tensor& source, const at::Tensor& destination) {
  const std::scoped_lock lock(deviceMutex());
  const CellPtr& cell = cellOf(destination);
  const std::shared_ptr<Recorder>& pending = theDevice().pending;
  if (isTracing() || !fillsItsStorage(destination) || cell->producer || (pending && pending->hasTouched(cell)))
    return false;
  cell->adopt(destination);
  if (cell->type != destination.scalar_type()) return false;
  const at::AutoDispatchBelowADInplaceOrView belowAutograd;
  viewOn(cell->room(), destination).copy_(source.to(cell->type));
  cell->holds = Cell::Holds::Value;
  return true;
}

void reinterpretBytes(const at::Tensor& tensor) {
  Cell& cell = *cellOf(tensor);
  if (cell.type != at::kByte || tensor.scalar_type() == at::kByte || cell.shape.size() != 1 ||
      !cell.hostData.defined() || cell.producer)
    return;
  const at::Tensor elements = std::exchange(cell.hostData, {}).to(at::kByte).view(tensor.scalar_type());
  cell.holds = Cell::Holds::Nothing;
  cell.adopt(tensor);
  cell.holds = Cell::Holds::Value;
  cell.room().copy_(elements.view(cell.shape));
}

}  // namespace waferloom::csx
