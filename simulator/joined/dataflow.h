// A grid program as one block sees it when that covers the whole rectangle. Each buffer is a single joined tile, and
// each loop a single pass. Most movements then stay within the block, and only give a tile another name.
#pragma once

#include <string>
#include <vector>

#include "ir/program/executable.h"

namespace waferloom::joined {

/// Fewer neighbouring elements fill no vector.
inline constexpr int64_t kShortestRun = 8;

/// An index into `Dataflow::tensors`.
using TensorId = int;

struct Tensor {
  Shape shape;
  ElementType element = ElementType::Float32;
  /// Set for one that lies in external memory, where it outlives the program.
  std::string name;
  bool isIota = false;
  /// Its dimensions as they are stored, from the innermost.
  Dims order;
  /// Set if an earlier tensor is the same bytes of external memory, in another shape or type.
  std::optional<TensorId> reshapes;

  bool isTemporary() const { return name.empty() && !isIota; }
  int64_t bytes() const { return elementCount(shape) * byteSize(element); }
};

/// Where a part begins along `dim`: at `first`, and `step` further in each round of the repeat at `depth`.
struct Shift {
  int dim = 0;
  int64_t first = 0;
  int64_t step = 0;
  int depth = 0;
  bool operator==(const Shift&) const = default;
};

struct Operand {
  TensorId tensor = 0;
  Dims subscripts;
  /// Empty unless it is a part of the tensor.
  std::vector<Shift> shifts;
  bool isOutput = false;
  /// For an output: it is combined from many points, or could be.
  bool combines = false;
  /// For such an output: it starts from what the tensor holds, not from the identity.
  bool adds = false;
};

struct Op {
  enum class Kind : unsigned char { Map, Product, Lookup, Copy, BeginRepeat, EndRepeat };

  Kind kind = Kind::Copy;
  /// Of a copy, only the extents are set.
  Computation work;
  /// The inputs, then the outputs.
  std::vector<Operand> operands;
  /// The dimensions of the iteration space in the order of its loops, from the innermost.
  Dims order;
  /// For a map: an index into `Dataflow::routines`.
  int routine = 0;
  /// For the end of a repeat.
  int64_t rounds = 1;
  const Origin* origin = nullptr;

  bool isMarker() const { return kind == Kind::BeginRepeat || kind == Kind::EndRepeat; }
  bool touches(TensorId tensor) const;
  /// A lookup visits one index of the dimension that it selects.
  double points(const Shape& extents) const;
};

struct Dataflow {
  std::vector<Tensor> tensors;
  /// Phases and concurrent regions come one after the other, which the verifier has shown to give the same.
  std::vector<Op> ops;
  std::vector<Routine> routines;

  /// The same for all operands whose bytes may overlap.
  TensorId memoryOf(const Operand& operand) const { return tensors[operand.tensor].reshapes.value_or(operand.tensor); }
  /// For each tensor, the ops during which it keeps its value. What crosses the edge of a repeat lasts for all of that.
  std::vector<Interval> lives() const;
};

/// Every tensor is row-major. The program must be well formed, and outlive the result.
Dataflow dataflowOf(const Program& program);

}  // namespace waferloom::joined
