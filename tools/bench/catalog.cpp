#include "tools/bench/catalog.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "passes/cost/reduce_cycles.h"
#include "passes/options.h"
#include "support/text.h"

namespace waferloom::bench {
namespace {

constexpr int64_t kDefaultWords = 256;

// Default shapes grow with the grid, so that each PE has about the same work on any.
Shape matrixFor(const GridSize& grid) { return {8 * grid[kY], 8 * grid[kX]}; }
Shape productFor(const GridSize& grid) { return {8 * grid[kY], 8 * grid[kX], 8 * grid[kX]}; }
Shape rowsFor(const GridSize& grid) { return {4 * grid[kY], 32 * grid[kX]}; }
Shape headsFor(const GridSize& grid) { return {grid[kY], std::max<int64_t>(32, grid[kX]), 16}; }

const LibraryKernel& find(const std::string& name) {
  std::vector<std::string> names;
  for (const LibraryKernel& kernel : library()) {
    if (kernel.name == name) return kernel;
    names.push_back(kernel.name);
  }
  const std::optional<std::string> nearest = nearestName(name, names);
  fail(Status::InvalidInput, "there is no kernel '{}'{}; choose from {}, or give a FILE.mlir", name,
       nearest ? " (did you mean " + *nearest + "?)" : "", fmt::join(names, ", "));
}

void completeShape(Request& request, const LibraryKernel& kernel) {
  if (request.words) fail(Status::InvalidInput, "{} takes --shape {}, not --words", kernel.name, kernel.shapeForm);
  const Shape fallback = kernel.defaultShape(request.grid);
  request.shape = request.shape.value_or(fallback);
  if (request.shape->size() != fallback.size())
    fail(Status::InvalidInput, "{} takes --shape {}, not {}", kernel.name, kernel.shapeForm, describeSize(request));
  if (uncheckedElementCount(*request.shape) > kMostElements)
    fail(Status::InvalidInput, "{} has more than 2^48 points", describeSize(request));
}

void requireFit(const Workload& workload, const Request& request, const Wafer& wafer) {
  if (workload.grid.peakSramBytes() > wafer.usableSramBytes())
    fail(Status::DoesNotFit, "{} of {} on {} needs {} bytes per PE, and {} has {}; {}", request.kernel,
         describeSize(request), toString(request.grid), withCommas(workload.grid.peakSramBytes()), wafer.name,
         withCommas(wafer.usableSramBytes()),
         request.words ? "use fewer --words" : "use a smaller --shape or a larger --grid");
}

}  // namespace

const std::vector<LibraryKernel>& library() {
  static const std::vector<LibraryKernel> kKernels = [] {
    std::vector<std::string> reduces;
    reduces.reserve(kReduceAlgorithms.size());
    for (const ReduceAlgorithm algorithm : kReduceAlgorithms) reduces.emplace_back(toString(algorithm));
    return std::vector<LibraryKernel>{{"p2p", "", nullptr, {}, pointToPoint},
                                      {"broadcast", "", nullptr, {}, broadcast},
                                      {"reduce", "", nullptr, reduces, reduce},
                                      {"allreduce", "", nullptr, reduces, allReduce},
                                      {"allgather", "", nullptr, {}, allGather},
                                      {"transpose", "MxN", matrixFor, {}, transpose},
                                      {"gemv", "MxK", matrixFor, {}, gemv},
                                      {"gemm", "MxKxN", productFor, {"summa", "cannon", "streamed"}, gemm},
                                      {"softmax", "ROWSxCOLUMNS", rowsFor, {}, softmax},
                                      {"layernorm", "ROWSxCOLUMNS", rowsFor, {}, layerNorm},
                                      {"attention", "HEADSxLENGTHxWIDTH", headsFor, {}, attention}};
  }();
  return kKernels;
}

Request complete(Request request) {
  const LibraryKernel& kernel = find(request.kernel);
  if (request.algorithm != kCheapest && std::ranges::count(kernel.algorithms, request.algorithm) == 0)
    fail(Status::InvalidInput, "{} has no algorithm '{}'; {}", kernel.name, request.algorithm,
         kernel.algorithms.empty() ? "it has only one, so leave --algorithm out"
                                   : fmt::format("choose from {}, {}", kCheapest, fmt::join(kernel.algorithms, ", ")));
  if (request.sparsity && kernel.build != gemm) fail(Status::InvalidInput, "only gemm takes --sparsity");
  // The interface has one form of --shape for all products.
  if (kernel.build == gemv && request.shape && request.shape->size() == 3 && request.shape->back() == 1)
    request.shape->pop_back();
  if (!kernel.shapeForm.empty()) {
    completeShape(request, kernel);
  } else if (request.shape) {
    fail(Status::InvalidInput, "{} takes --words, not --shape", kernel.name);
  } else {
    request.words = request.words.value_or(kDefaultWords);
  }
  return request;
}

Workload buildWorkload(const Request& request, const Wafer& wafer) {
  requireGridOnWafer({wafer, request.grid});
  Workload workload = find(request.kernel).build(request, wafer);
  workload.grid.name = request.kernel;
  requireFit(workload, request, wafer);
  return workload;
}

std::string describeSize(const Request& request) {
  if (request.shape) return fmt::to_string(fmt::join(*request.shape, "x"));
  return request.words ? std::to_string(*request.words) : "";
}

}  // namespace waferloom::bench
