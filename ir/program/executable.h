// A placed program as plain data: what the compiler saves, the verifier checks and the engines run.
// The ops of the grid dialect (ir/grid/grid.td) document what each instruction means.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/program/einsum.h"
#include "ir/program/layout.h"

namespace waferloom {

enum class ElementType : unsigned char { Float32, Int32, Int64, Bool };
int64_t byteSize(ElementType type);

/// Kernels combine in float32, which holds every whole number up to this one.
inline constexpr int64_t kLargestExactFloat = 1 << 24;

/// Makes a buffer hold only `slots` slices of dimension `dim` at a time. Slice n goes into slot n % slots.
struct Window {
  int dim = 0;
  int64_t size = 1;
  int64_t slots = 1;
  auto operator<=>(const Window&) const = default;
};

/// Every buffer stands for a whole tensor and is indexed by that tensor's coordinates, whatever part a PE holds.
struct BufferType {
  Shape shape;
  ElementType element = ElementType::Float32;
  /// Absent off the wafer, where a tensor is whole and row-major.
  std::optional<Layout> layout;
  std::optional<Window> window;

  int64_t tensorBytes() const { return elementCount(shape) * byteSize(element); }
  /// One slot's bytes on the fullest PE.
  int64_t slotBytes() const;
  int64_t bytesPerPe() const { return slotBytes() * (window ? window->slots : 1); }

  auto operator<=>(const BufferType&) const = default;
};
/// "5x13x30xf32".
std::string describeTensor(const BufferType& type);

/// Where an instruction or a buffer came from.
struct Origin {
  std::string module;
  std::string op;
  /// Counts the ops of the grid program, so that a fault can be shown at its op.
  int index = 0;
};

/// " in module 'fc'", or nothing.
std::string inModule(const Origin& origin);

enum class Storage : unsigned char {
  Sram,
  External,
  /// Not stored: each element is its own row-major position.
  Iota,
};

struct Buffer {
  Storage storage = Storage::Sram;
  BufferType type;
  /// A named external buffer outlives the program. In SRAM the name only serves messages.
  std::string name;
  /// The same in every PE of the rectangle. Absent until SRAM has been planned.
  std::optional<int64_t> address;
  Origin origin;

  bool isPersistent() const { return storage == Storage::External && !name.empty(); }
};
/// "'fc.weight' (10x784xf32)", or "the result of aten::mm (4x10xf32)".
std::string describe(const Buffer& buffer);

/// An index into `Program::buffers`.
using BufferId = int;

/// Limits an instruction to slice number `iteration + ahead` of dimension `dim`. Outside a loop, `iteration` is 0.
struct Slice {
  int dim = 0;
  int64_t size = 1;
  int64_t ahead = 0;

  /// Empty past the last slice.
  Interval range(const Shape& extents, int64_t iteration) const;
  auto operator<=>(const Slice&) const = default;
};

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

  /// The inputs, then the outputs.
  std::vector<BufferId> operands() const;
  /// The slice as it falls on a tensor with these subscripts; absent if the tensor is not cut by it.
  std::optional<Slice> sliceOf(const Dims& subscripts) const;
  /// The iteration space, with the sliced dimension as long as it is in this iteration.
  Shape extentsOfSlice(int64_t iteration) const;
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
};

/// Completes the oldest asynchronous movement into `buffer`.
struct Wait {
  BufferId buffer = 0;
};

struct Instruction;
using Sequence = std::vector<Instruction>;

struct Loop {
  int64_t count = 1;
  Sequence body;
};

struct Parallel {
  std::vector<Sequence> regions;
};

struct Instruction {
  std::variant<Kernel, Movement, Wait, Loop, Parallel> action;
  Origin origin;
};

/// Visits every instruction in program order, a loop or parallel before its contents.
void walk(const Sequence& sequence, const std::function<void(const Instruction&)>& visit);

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

  /// The highest planned address in use, code included.
  int64_t peakSramBytes() const;
  /// The smallest rectangle around all its buffers; absent if it runs wholly off the wafer.
  std::optional<Rectangle> footprint() const;
};

struct Executable {
  std::vector<Program> programs;
  /// A digest of all that went into the compile, by which a later run knows that it may use this result.
  std::string sourceDigest;
};

}  // namespace waferloom
