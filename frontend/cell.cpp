#include "frontend/cell.h"

#include <ATen/ops/zeros.h>

#include "frontend/lowerings/types.h"
#include "frontend/views.h"

namespace waferloom::csx {

void Cell::adopt(const at::Tensor& tensor) {
  if (holds != Holds::Nothing) return;
  type = tensor.scalar_type();
  if (!fillsItsStorage(tensor)) {
    shape = {static_cast<int64_t>(tensor.storage().nbytes() / tensor.itemsize())};
  } else {
    shape = tensor.is_contiguous() ? tensor.sizes().vec() : Geometry::of(tensor).storageShape();
  }
}

const at::Tensor& Cell::room() {
  // Whatever mode the caller is in, this is plain memory.
  const c10::InferenceMode ordinaryTensors(false);
  if (!hostData.defined()) hostData = at::zeros(shape, at::dtype(storedType(type)));
  return hostData;
}

}  // namespace waferloom::csx
