// The part of a program that one of several processes runs. Each has some of the wafers, and so some micro-batches.
//
//   count = sum(mask)                     own:     every process has the whole batch
//   repeat: total += ..., gradient += ... own:     only the rounds of its wafers
//                                         the processes merge their totals
//   loss = total / count                  closing: the same in all
#pragma once

#include <map>

#include "ir/program/executable.h"
#include "support/peers.h"

namespace waferloom {

/// A tensor in external memory to which every micro-batch contributes.
struct Total {
  std::string name;
  int64_t bytes = 0;
  Merge merge = Merge::Sum;
};

struct ProgramShare {
  Program own;
  std::vector<Total> totals;
  Program closing;
};

/// The tensors in external memory that a program reads, by name, with their bytes.
struct ProgramInputs {
  std::map<std::string, int64_t> batch;
  std::map<std::string, int64_t> state;
};
ProgramInputs inputsOf(const Program& program);

/// Absent if there is nothing to share out: for one wafer or process, or a batch that is not split.
std::optional<ProgramShare> shareOf(const Program& program, int64_t wafers, Share process);

}  // namespace waferloom
