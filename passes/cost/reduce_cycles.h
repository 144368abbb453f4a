// The ways to combine a tile from each PE of a line into the first, and what each costs. The patterns are those of
// Luczynski et al. (HPDC 2024); passes/pe/reduce.cpp builds them.
#pragma once

#include <array>
#include <string_view>

#include "ir/program/wafer.h"

namespace waferloom {

enum class ReduceAlgorithm : unsigned char { Star, Chain, Tree, TwoPhase };
inline constexpr std::array kReduceAlgorithms = {ReduceAlgorithm::Star, ReduceAlgorithm::Chain, ReduceAlgorithm::Tree,
                                                 ReduceAlgorithm::TwoPhase};
std::string_view toString(ReduceAlgorithm algorithm);

/// The chains of the first phase are this long.
int64_t twoPhaseGroupSize(int64_t members);

struct ReduceLine {
  int64_t members = 1;
  int64_t wavelets = 1;
  /// From one member to the next.
  double hopsApart = 1;
};

double reduceCycles(const Wafer& wafer, const ReduceLine& line, ReduceAlgorithm algorithm);
ReduceAlgorithm cheapestReduce(const Wafer& wafer, const ReduceLine& line);

/// Up a ramp, down another and through a core.
inline double stageCycles(const Wafer& wafer) { return 2 * wafer.rampCycles + 1; }

}  // namespace waferloom
