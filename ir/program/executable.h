// A placed program as plain data: what the compiler saves, the verifier checks and the engines run.
// The ops of the grid dialect (ir/grid/grid.td) document what each instruction means.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/program/einsum.h"
#include "ir/program/layout.h"
#include "support/arithmetic.h"
#include "support/float_format.h"

namespace waferloom {

enum class ElementType : unsigned char { Float32, Int32, Int64, Bool };
int64_t byteSize(ElementType type);

/// Kernels combine in float32, which holds every whole number up to this one.
inline constexpr int64_t kLargestExactFloat = 1 << 24;

inline constexpr int64_t kAddressAlignment = 8;

/// Limits an instruction to slice number `iteration + ahead` of dimension `dim`. Outside a loop, `iteration` is 0.
struct Slice {
  int dim = 0;
  int64_t size = 1;
  int64_t ahead = 0;
  /// Dimensions of which a slice has a single index. They count on, the last first, each time that `dim` has run out.
  Dims within;

  int64_t count(const Shape& extents) const;
  /// Of `dim`. Empty past the last slice.
  Interval range(const Shape& extents, int64_t iteration) const;
  /// `whole`, cut to this iteration's slice.
  Shape extentsIn(Shape whole, int64_t iteration) const;
  bool cutsLike(const Slice& other) const { return dim == other.dim && size == other.size && within == other.within; }
  /// As it falls on a tensor with these subscripts; absent if the tensor is not cut by it.
  std::optional<Slice> under(const Dims& subscripts) const;
  auto operator<=>(const Slice&) const = default;
};

/// Makes a buffer hold only `slots` slices at a time. Slice n goes into slot n % slots.
struct Window {
  int dim = 0;
  int64_t size = 1;
  int64_t slots = 1;
  Dims within;

  Slice slice() const { return {dim, size, 0, within}; }
  auto operator<=>(const Window&) const = default;
};

/// Every buffer stands for a whole tensor and is indexed by that tensor's coordinates, whatever part a PE holds.
struct BufferType {
  Shape shape;
  ElementType element = ElementType::Float32;
  /// Absent off the wafer, where a tensor is whole and row-major.
  std::optional<Layout> layout;
  std::optional<Window> window;
  /// Set for floats that have been rounded to this 16-bit format. They take two bytes, and travel two to a wavelet.
  std::optional<FloatFormat> half;
  /// For a buffer that waits between two phases while later rounds begin. Round n has copy n % copies.
  int64_t copies = 1;

  int64_t elementBytes() const { return half ? 2 : byteSize(element); }
  int64_t tensorBytes() const { return elementCount(shape) * elementBytes(); }
  /// One slot on the fullest PE.
  int64_t slotElements() const;
  int64_t slotBytes() const { return slotElements() * elementBytes(); }
  int64_t slotCount() const { return window ? window->slots : 1; }
  /// From one copy to the next.
  int64_t copyBytes() const { return roundUp(slotBytes() * slotCount(), kAddressAlignment); }
  int64_t bytesPerPe() const { return copies > 1 ? copies * copyBytes() : slotBytes() * slotCount(); }

  /// The engines hold a 16-bit value as the float32 that equals it.
  int64_t hostBytes() const { return elementCount(shape) * byteSize(element); }
  /// Of one copy.
  int64_t hostBytesPerPe() const { return slotElements() * slotCount() * byteSize(element); }

  auto operator<=>(const BufferType&) const = default;
};
/// "5x13x30xf32", or "5x13x30xbf16".
std::string describeTensor(const BufferType& type);

/// Where an instruction or a buffer came from.
struct Origin {
  std::string module;
  std::string op;
  /// Counts the ops of the grid program, so that a fault can be shown at its op.
  int index = 0;
  /// "model.py:12", for an op that was called from Python.
  std::string source;
  bool isBackward = false;
};

/// " in module 'fc' at model.py:12", or as much of that as is known.
std::string inModule(const Origin& origin);

enum class Storage : unsigned char {
  Sram,
  External,
  /// Not stored: each element is its own row-major position.
  Iota,
};

/// An index into `Program::buffers`.
using BufferId = int;

/// Makes a buffer another name for a block of `whole`, which moves on by its own length in each round of a `Repeat`.
struct Part {
  BufferId whole = 0;
  int dim = 0;
  int64_t first = 0;
  /// The number of `Repeat`s around it, of which it follows the innermost. With none it stays at `first`.
  int depth = 0;
};

/// The round that each enclosing `Repeat` has reached, from the outermost.
using Rounds = std::vector<int64_t>;
using Offsets = std::array<int64_t, kMaxRank>;

struct Buffer {
  Storage storage = Storage::Sram;
  BufferType type;
  /// A named external buffer outlives the program. In SRAM the name only serves messages.
  std::string name;
  /// The same in every PE of the rectangle. Absent until SRAM has been planned.
  std::optional<int64_t> address;
  Origin origin;
  /// A part has no memory of its own. Its layout is that of the whole, and so are the extents that this deals out.
  std::optional<Part> part;
  /// For a named external buffer: it holds a part of the batch, not of the model's state.
  bool isBatch = false;

  int64_t copyIn(const Rounds& rounds) const {
    return type.copies > 1 && !rounds.empty() ? rounds[0] % type.copies : 0;
  }
  int64_t addressOfCopy(int64_t copy) const { return address.value() + (copy > 0 ? copy * type.copyBytes() : 0); }
  bool hasTiles() const { return type.layout && !part; }
  bool isPersistent() const { return storage == Storage::External && !name.empty(); }
};
/// "'fc.weight' (10x784xf32)", or "the result of aten::mm (4x10xf32)".
std::string describe(const Buffer& buffer);

/// What a fused kernel does at each point, in a form that any host can compile.
struct Routine {
  enum class Role : unsigned char { Input, Iota, Output, CombinedOutput };
  struct Operand {
    Role role = Role::Input;
    ElementType element = ElementType::Float32;
    /// Whether it has the last dimension of the iteration space.
    bool varies = true;
    auto operator<=>(const Operand&) const = default;
  };

  /// An MLIR function `@point` from input scalars to output scalars, in `arith`, `math` and `graph.round`.
  std::string source;
  std::vector<Operand> operands;
  Combine combine = Combine::Sum;

  auto operator<=>(const Routine&) const = default;
};

/// The arithmetic at each point of a fused kernel.
struct OpCounts {
  int simple = 0;
  /// Divisions, roots and transcendental functions.
  int special = 0;
  auto operator<=>(const OpCounts&) const = default;
};

enum class KernelKind : unsigned char { Map, Product, Lookup };
std::string_view toString(KernelKind kind);

/// The most tensors, in and out, that one kernel may have.
inline constexpr size_t kMaxOperands = 16;

/// A kernel's work, apart from where its tensors are.
struct Computation {
  KernelKind kind = KernelKind::Map;
  Einsum einsum;
  Shape extents;
  Combine combine = Combine::Sum;
  /// For a lookup: the dimension that its indices select.
  int indexedDim = 0;
  /// For a map.
  OpCounts ops;
  /// For a product: whether both sides have 16 bits.
  bool isHalf = false;
  /// For a product: the share of its points that is worked on. The rest have a factor that is known to be zero.
  double density = 1;

  /// Whether each element of an output is written once, at its own point. Any other is combined from an identity.
  bool isPointwise(size_t output) const { return kind == KernelKind::Map && !einsum.combines(output); }
  auto operator<=>(const Computation&) const = default;
};

struct Kernel {
  Computation computation;
  std::vector<BufferId> inputs;
  std::vector<BufferId> outputs;
  /// The layout of the iteration space. Absent for a kernel that runs beside external memory.
  std::optional<Layout> placement;
  std::optional<Slice> slice;
  /// For a map: an index into `Program::routines`.
  int routine = 0;
  /// For reports: what the next best placement would have cost.
  std::string whyPlaced;

  /// The inputs, then the outputs.
  std::vector<BufferId> operands() const;
  std::optional<Slice> sliceOf(const Dims& subscripts) const { return slice ? slice->under(subscripts) : std::nullopt; }
  Shape extentsOfSlice(int64_t iteration) const {
    return slice ? slice->extentsIn(computation.extents, iteration) : computation.extents;
  }
};

enum class MovementKind : unsigned char { Stream, Spill, Broadcast, Gather, Reduce, Reshard };
std::string_view toString(MovementKind kind);

struct Movement {
  MovementKind kind = MovementKind::Reshard;
  BufferId source = 0;
  BufferId destination = 0;
  std::optional<Slice> slice;
  bool async = false;
  /// Adds to the destination instead of replacing it.
  bool add = false;
  /// An asynchronous stream that is not needed for a while, and lets other streams pass.
  bool background = false;
  /// The share of the elements that travels. The rest are zero weights, or tokens that did not choose an expert.
  double density = 1;
  /// A reshard that travels along its source's columns and then along rows, instead of the other way round.
  bool columnsFirst = false;
};

/// Completes the oldest asynchronous movement into `buffer`.
struct Wait {
  BufferId buffer = 0;
  /// Completes instead all but so many of the latest, however many there are.
  std::optional<int64_t> leaving;
};

struct Instruction;
using Sequence = std::vector<Instruction>;

struct Loop {
  int64_t count = 1;
  Sequence body;
};

/// Runs its body once for each block of some larger tensors, which the body sees as parts.
struct Repeat {
  int64_t count = 1;
  Sequence body;
  /// Set where the blocks are micro-batches, to the samples in each.
  std::optional<int64_t> samples;
};

/// Marks where a phase of the repeat around it begins (ir/program/phases.h).
struct Phase {
  /// The ticks by which it is behind.
  int64_t lag = 0;
  /// Within a tick, the phases start in the order of their turns.
  int64_t turn = 0;
  auto operator<=>(const Phase&) const = default;
};

struct Parallel {
  std::vector<Sequence> regions;
};

struct Instruction {
  std::variant<Kernel, Movement, Wait, Loop, Parallel, Repeat, Phase> action;
  Origin origin;
};

/// The body of a loop or of a repeat; null for any other instruction.
const Sequence* bodyOf(const Instruction& instruction);

/// Visits every instruction in program order, one that holds others before those.
void walk(std::span<const Instruction> sequence, const std::function<void(const Instruction&)>& visit);

/// The buffers that a kernel, movement or wait names.
struct Accesses {
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
};
Accesses accessesOf(const Instruction& instruction);

/// One entry point.
struct Program {
  std::string name;
  std::vector<Buffer> buffers;
  std::vector<Routine> routines;
  Sequence body;
  /// What each PE has for this program's code and buffers.
  int64_t sramBytes = 0;
  /// The addresses below this hold code.
  int64_t codeBytes = 0;

  /// The buffer that holds `id`'s elements: itself, unless it is a part.
  BufferId wholeOf(BufferId id) const;
  /// Where `id` begins in that buffer.
  Offsets offsetsOf(BufferId id, const Rounds& rounds) const;

  /// The highest planned address in use, code included.
  int64_t peakSramBytes() const;
  /// Absent if the batch is not split.
  std::optional<int64_t> microBatchSize() const;
  /// The smallest rectangle around all its buffers; absent if it runs wholly off the wafer.
  std::optional<Rectangle> footprint() const;
};

/// One size of micro-batch that a compile has tried.
struct MicroBatchTrial {
  int64_t size = 1;
  /// Beyond what a PE has, if it does not fit.
  int64_t peakSramBytes = 0;
  /// Of the whole batch on the wafer. Absent if it does not fit.
  std::optional<double> estimatedCycles;
};

/// A setting that the user ruled out, compiled all the same to learn what it would give. It fits.
struct Alternative {
  int64_t microBatchSize = 1;
  /// Absent if it is the one that was asked for.
  std::optional<GridSize> grid;
  int64_t peakSramBytes = 0;
  /// Of the whole batch on the wafer, and until its first gradient leaves.
  double estimatedCycles = 0;
  double forwardCycles = 0;
};

/// The products of one batch as the model has them: without known zeros, and before anything is recomputed.
struct ModelWork {
  double halfMultiplyAdds = 0;
  double wideMultiplyAdds = 0;

  double multiplyAdds() const { return halfMultiplyAdds + wideMultiplyAdds; }
};

enum class Strategy : unsigned char { WeightStreaming, Pipeline };
/// As in a config file.
std::string_view toString(Strategy strategy);

struct Executable {
  std::vector<Program> programs;
  /// A digest of all that went into the compile, by which a later run knows that it may use this result.
  std::string sourceDigest;
  /// From the smallest.
  std::vector<MicroBatchTrial> trials;
  /// Why the batch had to stay whole. Empty if it need not.
  std::string whyUnsplit;
  ModelWork work;
  std::vector<Alternative> alternatives;
  Strategy strategy = Strategy::WeightStreaming;
  /// If the choice was left to the compiler: how the other one fared.
  std::string whyStrategy;
};

}  // namespace waferloom
