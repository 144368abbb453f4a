// The kernels that `waferloom bench` knows by name. docs/benchmarks.md says what each does.
#pragma once

#include "tools/bench/workload.h"

namespace waferloom::bench {

inline constexpr std::string_view kCheapest = "auto";

/// One point of a sweep. What is absent takes the kernel's default.
struct Request {
  std::string kernel;
  GridSize grid = {16, 16};
  std::optional<int64_t> words;
  std::optional<Shape> shape;
  std::string algorithm = std::string(kCheapest);
  /// The fraction of a gemm's weights that are zero.
  std::optional<double> sparsity;
  /// Limits `kCheapest` to what that engine runs.
  bool isForFastEngine = false;
};

struct LibraryKernel {
  std::string name;
  /// Such as "MxKxN". Empty for a kernel whose size is in words.
  std::string shapeForm;
  Shape (*defaultShape)(const GridSize& grid);
  /// Besides `kCheapest`.
  std::vector<std::string> algorithms;
  Workload (*build)(const Request& request, const Wafer& wafer);
};
const std::vector<LibraryKernel>& library();

/// Checks a request and fills in its defaults.
Request complete(Request request);
/// For a complete request. Throws if the kernel does not fit.
Workload buildWorkload(const Request& request, const Wafer& wafer);
/// "256" or "64x64x64".
std::string describeSize(const Request& request);

Workload pointToPoint(const Request& request, const Wafer& wafer);
Workload broadcast(const Request& request, const Wafer& wafer);
Workload reduce(const Request& request, const Wafer& wafer);
Workload allReduce(const Request& request, const Wafer& wafer);
Workload allGather(const Request& request, const Wafer& wafer);
Workload transpose(const Request& request, const Wafer& wafer);
Workload gemv(const Request& request, const Wafer& wafer);
Workload gemm(const Request& request, const Wafer& wafer);
Workload softmax(const Request& request, const Wafer& wafer);
Workload layerNorm(const Request& request, const Wafer& wafer);
Workload attention(const Request& request, const Wafer& wafer);

}  // namespace waferloom::bench
