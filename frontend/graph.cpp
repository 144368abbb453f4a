#include "frontend/graph.h"

#include <ATen/ops/empty.h>
#include <mlir/IR/BuiltinOps.h>

#include "frontend/device.h"
#include "frontend/entry_points.h"
#include "frontend/pending.h"
#include "frontend/recorder.h"
#include "ir/context.h"

namespace waferloom::csx {
namespace {

mlir::OwningOpRef<mlir::func::FuncOp> recordWith(Recorder& recorder, const std::function<void(EntryPoint&)>& body) {
  const Recorder::InStep inStep(&recorder);
  EntryPoint entryPoint(recorder);
  body(entryPoint);
  return recorder.finish();
}

}  // namespace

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
  Recorder recorder(*context_, name, Recorder::Purpose::EntryPoint, half_);
  module().push_back(recordWith(recorder, body).release());
  hostInputs_.constants.merge(recorder.hostInputs().constants);
  hostInputs_.cells.merge(recorder.hostInputs().cells);
  hostInputs_.randomKeys.merge(recorder.hostInputs().randomKeys);
}

Outline Graph::outline(const std::string& name, const std::function<void(EntryPoint&)>& body) {
  Recorder recorder(*context_, name, Recorder::Purpose::EntryPoint, half_);
  const mlir::OwningOpRef<mlir::ModuleOp> traced = splitAtGradients(*recordWith(recorder, body), {});
  std::map<std::string, size_t> fingerprints;
  for (const auto& [constant, tensor] : recorder.hostInputs().constants)
    fingerprints[constant] =
        std::hash<std::string_view>()({static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()});
  return Outline(*traced, fingerprints);
}

void HostInputs::shareWith(ExternalMemory& memory, mlir::ModuleOp module, const std::string& entryPoint) const {
  const auto share = [&](const std::string& name, const at::Tensor& tensor) {
    memory.share(name, {std::make_shared<at::Tensor>(tensor), static_cast<std::byte*>(tensor.data_ptr())},
                 static_cast<int64_t>(tensor.nbytes()));
  };
  auto function = module.lookupSymbol<mlir::func::FuncOp>(entryPoint);
  for (const std::string& name : boundaryNames(function.getArgAttrsAttr()))
    if (constants.contains(name) || cells.contains(name))
      share(name, constants.contains(name) ? constants.at(name) : valueOf(*cells.at(name)));
  for (const std::string& name : boundaryNames(function.getResAttrsAttr()))
    if (const auto cell = cells.find(name); cell != cells.end())
      share(name, cell->second->producer ? valueOf(*cell->second) : cell->second->room());
}

}  // namespace waferloom::csx
