#include "simulator/products/matrices.h"

#include "simulator/products/blocking.h"

namespace waferloom {
namespace {

using products::Blocking;

/// `Function`, with all that it calls, compiled for each instruction set.
template <auto Function, typename... Arguments>
[[gnu::flatten]] void onAnyHost(Arguments... arguments) {
  Function(arguments...);
}

#ifdef __x86_64__
template <auto Function, typename... Arguments>
[[gnu::flatten, gnu::target("avx2,fma")]] void withAvx2(Arguments... arguments) {
  Function(arguments...);
}

template <auto Function, typename... Arguments>
[[gnu::flatten, gnu::target("avx512f,avx512vl,fma")]] void withAvx512(Arguments... arguments) {
  Function(arguments...);
}
#endif

}  // namespace

int64_t packedFloats(const Matrix& right) {
  constexpr int64_t kWidestPanel = Blocking<16, 8>::kPanelWidth;
  return right.rows.count() * roundUp(right.columns.count(), kWidestPanel);
}

std::span<const MatrixKernels> hostMatrixKernels() {
  static const std::vector<MatrixKernels> kKernels = [] {
    std::vector<MatrixKernels> kernels;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl"))
      kernels.push_back(
          {withAvx512<Blocking<16, 8>::multiply>, Blocking<16, 8>::blockCount, withAvx512<Blocking<16, 8>::pack>});
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
      kernels.push_back(
          {withAvx2<Blocking<8, 6>::multiply>, Blocking<8, 6>::blockCount, withAvx2<Blocking<8, 6>::pack>});
#endif
    kernels.push_back(
        {onAnyHost<Blocking<4, 6>::multiply>, Blocking<4, 6>::blockCount, onAnyHost<Blocking<4, 6>::pack>});
    return kernels;
  }();
  return kKernels;
}

}  // namespace waferloom
