// Lowerings of ATen's joins and gathers, and of the gradients of slices. Argument numbers follow the ops' schemas.
#include <ATen/WrapDimUtils.h>
#include <fmt/ranges.h>

#include "frontend/call.h"
#include "frontend/slices.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

int dimAmong(const c10::IValue& dim, size_t rank) {
  return static_cast<int>(at::maybe_wrap_dim(dim.toInt(), static_cast<int64_t>(rank)));
}

Expr concatenate(const Call& call) {
  const std::vector<at::Tensor> parts = call[0].toTensorVector();
  const int dim = dimAmong(call[1], parts.front().dim());
  if (parts.size() == 1) return call.read(parts.front());
  int64_t extent = 0;
  for (const at::Tensor& part : parts) extent += part.size(dim);
  std::optional<Expr> joined;
  int64_t start = 0;
  for (const at::Tensor& part : parts) {
    const Expr placed = putRun(call.read(part), dim, {start, part.size(dim)}, extent).to(ElementType::Float32);
    joined = joined ? *joined + placed : placed;
    start += part.size(dim);
  }
  return joined.value();
}

Expr sliceBackward(const Call& call) {
  const Shape whole = call[1].toIntVector();
  const int dim = dimAmong(call[2], whole.size());
  const int64_t start = call[3].toInt() < 0 ? std::max<int64_t>(0, call[3].toInt() + whole[dim]) : call[3].toInt();
  return putRun(call.value(0), dim, {start, call.shape(0)[dim], call[5].toInt()}, whole[dim]);
}

Expr selectBackward(const Call& call) {
  Shape shape = call[1].toIntVector();
  const int dim = dimAmong(call[2], shape.size());
  const int64_t extent = std::exchange(shape[dim], 1);
  return putRun(call.value(0).reshape(shape), dim, {(call[3].toInt() + extent) % extent}, extent);
}

/// The index tensor of `gather` and `scatter_add`, without the dimensions along which it only repeats.
struct GatherIndices {
  explicit GatherIndices(const Call& call) : dim(call.dim(1)), dims(varyingDims(call, dim)), values(read(call, dims)) {
    Shape needed = call.shape(0);
    needed[dim] = call.shape(2)[dim];
    if (call.shape(2) != needed)
      fail(Status::Unsupported, "its indices are {}; it has a lowering only if they are {}", call.shape(2), needed);
  }

  static Dims varyingDims(const Call& call, int dim) {
    Dims dims = allDims(call.shape(2).size());
    if (dims.empty()) fail(Status::Unsupported, "it has no lowering for a scalar");
    std::erase_if(dims, [&](int other) { return other != dim && call[2].toTensor().stride(other) == 0; });
    return dims;
  }

  static Expr read(const Call& call, const Dims& dims) {
    const at::Tensor& all = call[2].toTensor();
    return call.read(all.as_strided(extentsOf(all.sizes().vec(), dims), extentsOf(all.strides().vec(), dims)));
  }

  int dim;
  Dims dims;
  Expr values;
};

Expr gather(const Call& call) {
  const GatherIndices indices(call);
  return takeAt(call.value(0), indices.dim, indices.values, indices.dims);
}

Expr scatterAdd(const Call& call) {
  const GatherIndices indices(call);
  if (call.shape(3) != call.shape(2)) fail(Status::Unsupported, "its values must have the shape of its indices");
  const Expr before = call.value(0);
  return before + putAt(call.value(3), indices.dim, indices.values, indices.dims, before.shape()[indices.dim]);
}

}  // namespace

void addIndexingLowerings(Lowerings& lowerings) {
  lowerings.insert({{"cat", concatenate},
                    {"gather", gather},
                    {"scatter_add", scatterAdd},
                    {"select_backward", selectBackward},
                    {"slice_backward", sliceBackward}});
}

}  // namespace waferloom::csx
