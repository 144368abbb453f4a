#include "frontend/lowerings/indices.h"

#include <fmt/ranges.h>

#include "frontend/lowerings/slices.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

void requireIntegers(const at::Tensor& indices) {
  if (indices.scalar_type() != at::kLong && indices.scalar_type() != at::kInt)
    fail(Status::InvalidInput, "its indices are {}, but must be int64 or int32", c10::toString(indices.scalar_type()));
}

}  // namespace

Indices Indices::ofEachElement(const Call& call) {
  const at::Tensor all = call[2].toTensor().dim() == 0 ? call[2].toTensor().unsqueeze(0) : call[2].toTensor();
  const int dim = call.dim(1);
  Dims dims = allDims(all.dim());
  std::erase_if(dims, [&](int other) { return other != dim && all.stride(other) == 0; });
  return {dim, dims,
          call.read(all.as_strided(extentsOf(all.sizes().vec(), dims), extentsOf(all.strides().vec(), dims))),
          all.sizes().vec()};
}

Indices Indices::ofEachSlice(const Call& call) {
  const at::Tensor& all = call[2].toTensor();
  requireIntegers(all);
  if (all.dim() > 1) fail(Status::InvalidInput, "its indices are {}, but must be a vector", all.sizes().vec());
  const int dim = call.dim(1);
  return {dim,
          {dim},
          withADim(call.value(2)),
          call.shape(0).empty() ? Shape{all.numel()} : replacing(call.shape(0), dim, {all.numel()})};
}

graph::Expr Indices::cornerOf(const graph::Expr& input) const {
  graph::Expr corner = input;
  for (const int other : without(allDims(shape.size()), {dim})) corner = takeRun(corner, other, {0, shape[other]});
  return corner;
}

std::vector<at::Tensor> indexTensorsOf(const Call& call) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& item : call[1].toListRef()) {
    const at::Tensor tensor = item.isTensor() ? item.toTensor() : at::Tensor();
    // A mask that is on the host is known now.
    if (tensor.defined() && tensor.is_cpu() && tensor.scalar_type() == at::kBool) {
      std::ranges::move(tensor.nonzero().unbind(1), std::back_inserter(tensors));
    } else {
      tensors.push_back(tensor);
    }
  }
  return tensors;
}

AdvancedIndex::AdvancedIndex(const Call& call) : shape_(call.shape(0)), positions_(graph::integer(call.builder(), 0)) {
  const std::vector<at::Tensor> tensors = indexTensorsOf(call);
  if (tensors.size() > shape_.size())
    fail(Status::InvalidInput, "it has {} indices for a tensor {}", tensors.size(), shape_);
  graph::Expr areInside = graph::integer(call.builder(), 1, ElementType::Bool);
  for (const int dim : allDims(tensors.size())) {
    const at::Tensor& tensor = tensors[dim];
    if (!tensor.defined()) continue;
    if (tensor.scalar_type() == at::kBool || tensor.scalar_type() == at::kByte) refuseDataDependentShape();
    requireIntegers(tensor);
    const graph::Expr extent = graph::integer(call.builder(), shape_[dim]);
    const graph::Expr given = call.read(tensor).to(ElementType::Int64);
    const graph::Expr index = select(given < 0, given + extent, given);
    areInside = areInside & (index >= 0) & (index < extent);
    positions_ = positions_ * extent + index;
    indexed_.push_back(dim);
  }
  if (indexed_.empty()) fail(Status::InvalidInput, "it has no index");
  // One that is outside its own dimension must stay outside the joined one.
  if (indexed_.size() > 1) positions_ = select(areInside, positions_, -1);
  if (indexed_.back() - indexed_.front() + 1 == std::ssize(indexed_)) dim_ = indexed_.front();
  order_ = without(allDims(shape_.size()), indexed_);
  order_.insert(order_.begin() + dim_, indexed_.begin(), indexed_.end());
}

graph::Expr AdvancedIndex::join(const graph::Expr& input) const {
  const graph::Expr ordered = permuted(input, order_);
  return ordered.reshape(
      replacing(ordered.shape(), dim_, {elementCount(extentsOf(shape_, indexed_))}, static_cast<int>(indexed_.size())));
}

graph::Expr AdvancedIndex::split(const graph::Expr& joined) const {
  return joined.reshape(extentsOf(shape_, order_)).broadcast(shape_, order_);
}

}  // namespace waferloom::csx
