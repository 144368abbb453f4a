#include "frontend/uniform.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>

#include "frontend/dispatch.h"
#include "frontend/recorder.h"
#include "support/random.h"

namespace waferloom::csx {

at::Tensor uniform(at::IntArrayRef sizes, c10::Device device, uint64_t key) {
  at::Tensor numbers = at::empty(sizes, at::device(device).dtype(at::kFloat));
  if (device.is_cpu()) {
    auto* data = numbers.data_ptr<float>();
    for (int64_t i = 0; i < numbers.numel(); ++i) data[i] = random::uniform(key, i);
    return numbers;
  }
  recordOp("csx::uniform", {}, [&](Recorder& recorder) {
    const graph::Expr keyValue = recorder.constantArgument(at::full({}, static_cast<int64_t>(key), at::kLong));
    recorder.write(numbers, graph::random(keyValue, sizes.vec()));
  });
  return numbers;
}

}  // namespace waferloom::csx
