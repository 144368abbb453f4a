#pragma once

#include <vector>

#include "ir/program/executable.h"

namespace waferloom {

/// For each buffer, the instructions, numbered as `walk` visits them, during which it must keep its memory.
/// A buffer used in a loop is live for the whole loop, and an asynchronous movement's source until its wait.
/// One that is used both in a repeat and outside, or in two of its phases, is live for all of it. A part's range is
/// empty, like an unused buffer's.
std::vector<Interval> liveRanges(const Program& program);

inline bool overlap(const Interval& first, const Interval& second) {
  return first.begin < second.end && second.begin < first.end;
}

/// The moment at which the live buffers weigh most.
struct Peak {
  int64_t instruction = 0;
  int64_t bytes = 0;
};
Peak findPeak(const std::vector<Interval>& ranges, const std::vector<int64_t>& bytes);

}  // namespace waferloom
