#include "frontend/graph.h"

#include <ATen/ops/empty.h>
#include <mlir/IR/BuiltinOps.h>

#include "frontend/device.h"
#include "frontend/recorder.h"
#include "ir/context.h"

namespace waferloom::csx {

at::Tensor EntryPoint::input(const std::string& name, const at::Tensor& like) {
  const at::Tensor tensor = at::empty(like.sizes(), like.options().device(device()));
  recorder_.write(tensor, recorder_.batchArgument(name, like));
  return tensor;
}

void EntryPoint::output(const std::string& name, const at::Tensor& tensor) {
  recorder_.addResult(name, recorder_.read(tensor), /*add=*/false);
}

void EntryPoint::addTo(const std::string& name, const at::Tensor& tensor) {
  recorder_.addResult(name, recorder_.read(tensor), /*add=*/true);
}

void EntryPoint::keep(const std::string& name, const at::Tensor& tensor, const std::string& module) {
  recorder_.declareState(name, tensor, module);
}

std::string stateNameOf(const at::Tensor& tensor) { return tensor.is_privateuseone() ? cellOf(tensor)->stateName : ""; }

Graph::Graph(const FloatFormat& half)
    : context_(makeContext()), module_(mlir::ModuleOp::create(mlir::UnknownLoc::get(context_.get()))), half_(half) {}

Graph::~Graph() { module_->erase(); }

mlir::ModuleOp Graph::module() const { return mlir::cast<mlir::ModuleOp>(module_); }

void Graph::record(const std::string& name, const std::function<void(EntryPoint&)>& body) {
  Recorder recorder(*context_, name, half_, hostInputs_);
  EntryPoint entryPoint(recorder);
  body(entryPoint);
  module().push_back(recorder.finish());
}

}  // namespace waferloom::csx
