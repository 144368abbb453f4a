#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/program/executable.h"

namespace mlir {
class ModuleOp;
}

namespace waferloom::csx {

/// All of a graph that its executable depends on, to tell quickly whether two are the same. Only those of one MLIR
/// context can be compared, and only while that lives.
class Outline {
 public:
  /// A step may differ from the first, which creates an optimizer's state. From then on it has to repeat itself.
  static constexpr int64_t kSettledStep = 2;

  /// `fingerprints` stand for the values of those arguments, by name, that count as a part of the graph.
  explicit Outline(mlir::ModuleOp graph, const std::map<std::string, size_t>& fingerprints = {});

  /// Says where this, the graph of `step`, first differs from that of an earlier one. Empty if it does not.
  std::string differenceFrom(const Outline& earlier, int64_t earlierStep, int64_t step) const;
  /// Throws unless it is that of the settled step.
  void requireRepeats(const Outline& settled, int64_t step) const;

  bool operator==(const Outline& other) const { return words_ == other.words_; }

 private:
  std::string describeAt(size_t word) const;

  std::vector<uintptr_t> words_;
  /// For each op, the end of its words and its location.
  std::vector<std::pair<size_t, const void*>> ops_;
};

}  // namespace waferloom::csx
