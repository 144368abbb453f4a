#include "passes/grid/dataflow.h"

#include "passes/cost/cycles.h"

namespace waferloom {

double leastCyclesOf(const Dataflow& dataflow, const Wafer& wafer) {
  double cycles = 0;
  for (const Dataflow::Node& node : dataflow.nodes) cycles += leastKernelCycles(wafer, node.work, Layout());
  return cycles;
}

double evenBytesOf(const Dataflow& stage) {
  double bytes = 0;
  for (const Dataflow::Tensor& tensor : stage.tensors)
    bytes += static_cast<double>(tensor.type.tensorBytes()) *
             static_cast<double>(tensor.storage == Storage::External ? 1 : tensor.heldCopies);
  return bytes;
}

}  // namespace waferloom
