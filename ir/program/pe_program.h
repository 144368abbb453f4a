// What each processing element (PE) does and how each router is set, as plain data: what the cycle engine runs.
// docs/pe-dialect.md documents what each part means.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/program/executable.h"
#include "support/arithmetic.h"

namespace waferloom::pe {

inline constexpr int kMicrothreads = 8;
inline constexpr int kRegisters = 4;
inline constexpr int kMostTasks = 64;
inline constexpr int kDeepestRepeat = 3;

// ---- Places ----

/// x grows eastwards and y southwards.
using Position = std::array<int64_t, 2>;
/// Above each column stands a port: a router and a core like a PE's, whose memory is external memory.
inline constexpr int64_t kPortRow = -1;
/// "PE (3, 0)" or "port 3".
std::string nameOf(const Position& position);

/// begin, begin + step, ..., below end.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t step = 1;

  int64_t size() const { return ceilDiv(end - begin, step); }
  bool isPossible() const {
    return step >= 1 && step <= kMostElements && begin >= kPortRow && begin < end && end <= kMostElements;
  }
  int64_t last() const { return begin + (size() - 1) * step; }
  auto operator<=>(const Span&) const = default;
};
/// Adds `span` to the end, as part of the last one if it continues that.
void append(std::vector<Span>& spans, Span span);

/// The PEs at every x and y of two spans.
using Patch = std::array<Span, 2>;
using PeSet = std::vector<Patch>;

template <typename Visit>
void forEachPe(const PeSet& pes, const Visit& visit) {
  for (const auto& [xs, ys] : pes)
    for (int64_t y = ys.begin; y < ys.end; y += ys.step)
      for (int64_t x = xs.begin; x < xs.end; x += xs.step) visit(Position{x, y});
}

// ---- Routes ----

/// A router's links: to its four neighbours, and the ramp to its own core.
enum Direction : unsigned char { West, East, North, South, Ramp };
inline constexpr std::array kDirections = {West, East, North, South, Ramp};
std::string_view toString(Direction direction);

/// One bit for each direction.
using Directions = unsigned char;
constexpr Directions bitOf(Direction direction) { return 1U << direction; }
/// "east + ramp".
std::string describeDirections(Directions directions);

constexpr Direction backwardsAlong(int axis) { return axis == kX ? West : North; }
constexpr Direction forwardsAlong(int axis) { return axis == kX ? East : South; }
/// These two are not for the ramp.
constexpr Direction opposite(Direction direction) { return static_cast<Direction>(direction ^ 1U); }
Position neighborOf(Position position, Direction direction);

struct RouteStep {
  Direction from = Ramp;
  Directions to = 0;
  /// How many it carries before the next step takes over. Absent for a step that never ends.
  std::optional<int64_t> wavelets;
  auto operator<=>(const RouteStep&) const = default;
};

/// What the routers of some PEs do with one colour.
struct Route {
  PeSet pes;
  int color = 0;
  std::vector<RouteStep> steps;
  /// Here and below, an index into `Program::places`.
  int place = 0;

  Directions inputs() const;
  Directions outputs() const;
};

// ---- Instructions ----

/// Elements of a buffer, counted from its start in the instruction's element type. A source of one is repeated.
struct Memory {
  BufferId buffer = 0;
  std::vector<Span> runs;
  /// Its value, as an integer, is added to every position.
  std::optional<int> offsetRegister;

  int64_t size() const;
  int64_t lastPosition() const;
  bool operator==(const Memory&) const = default;
};
/// The PE's input or output queue for a colour: one element to a wavelet.
struct Color {
  int number = 0;
  bool operator==(const Color&) const = default;
};
struct Register {
  int number = 0;
  bool operator==(const Register&) const = default;
};
/// In the instruction's element type.
struct Constant {
  uint32_t bits = 0;
  bool operator==(const Constant&) const = default;
};
using Operand = std::variant<Memory, Color, Register, Constant>;

enum class Opcode : unsigned char { Copy, Add, Multiply, Max, MultiplyAdd };
std::string_view toString(Opcode opcode);
size_t sourceCount(Opcode opcode);

/// A pair is two positions of a 16-bit buffer in one wavelet. It can only be copied to or from a colour.
enum class Scalar : unsigned char { F32, F16, I8, Bfloat16Pair, Float16Pair, Cbfloat16Pair };
inline constexpr std::array kScalars = {Scalar::F32,          Scalar::F16,         Scalar::I8,
                                        Scalar::Bfloat16Pair, Scalar::Float16Pair, Scalar::Cbfloat16Pair};
std::string_view toString(Scalar scalar);
int64_t byteSize(Scalar scalar);
Scalar pairOf(const FloatFormat& half);
/// Absent unless `scalar` is a pair.
inline std::optional<FloatFormat> halvesOf(Scalar scalar) {
  const int index = static_cast<int>(scalar) - static_cast<int>(Scalar::Bfloat16Pair);
  return index >= 0 ? std::optional(kHalfFormats[index]) : std::nullopt;
}
inline int64_t positionsPerElement(Scalar scalar) { return halvesOf(scalar) ? 2 : 1; }

struct Vector {
  Opcode opcode = Opcode::Copy;
  Scalar scalar = Scalar::F32;
  std::vector<Operand> sources;
  Operand destination;
  int64_t length = 1;
  /// With one, the task goes on while the instruction runs.
  std::optional<int> microthread;
  /// The task that its end activates.
  std::optional<int> then;

  bool usesFabric() const;
  std::vector<Memory*> memories();
  /// That of its longest operand in memory, or 1 if it writes a register; 0 if nothing gives it.
  int64_t impliedLength() const;
  uint64_t hash() const;
  bool operator==(const Vector&) const = default;
};

/// Runs this PE's share of a kernel.
struct Call {
  /// An index into `Program::local.body`.
  int kernel = 0;
  int64_t slice = 0;
  bool operator==(const Call&) const = default;
};

struct Wait {
  int microthread = 0;
  bool operator==(const Wait&) const = default;
};

struct Activate {
  int task = 0;
  bool operator==(const Activate&) const = default;
};

/// Holds a port until every port with code has reached one.
struct Barrier {
  bool operator==(const Barrier&) const = default;
};

struct Instruction;
using Block = std::vector<Instruction>;

struct Repeat {
  int64_t count = 1;
  Block body;
  bool operator==(const Repeat& other) const;
};

using Action = std::variant<Vector, Call, Wait, Activate, Barrier, Repeat>;

struct Instruction {
  Action action;
  int place = 0;
  bool operator==(const Instruction&) const = default;
};

/// Visits every instruction in program order, a repeat before its body.
void walk(const Block& block, const std::function<void(const Instruction&)>& visit);

struct Task {
  std::string name;
  Block body;
};

/// The first task starts by itself.
struct Code {
  PeSet pes;
  std::vector<Task> tasks;
  int place = 0;
};

/// The colours that some code reads and writes, each with the place of its first use. They get the PE's queues in
/// this order.
struct QueueUse {
  using Colors = std::vector<std::pair<int, int>>;
  Colors inputs;
  Colors outputs;

  explicit QueueUse(const Code& code);
  static bool includes(const Colors& colors, int color);
};

struct Program {
  GridSize size = {1, 1};
  /// The name, the buffers, and as its body the kernels that code may call.
  waferloom::Program local;
  std::vector<Route> routes;
  std::vector<Code> codes;
  /// For messages, such as "sum.mlir:12:5". `Origin::index` counts in this list too.
  std::vector<std::string> places;
  int place = 0;

  /// The PEs and, above them, the ports.
  Rectangle area() const { return {{0, kPortRow}, {size[kX], size[kY] + 1}}; }
  const Kernel& kernel(const Call& call) const { return std::get<Kernel>(local.body[call.kernel].action); }
};

}  // namespace waferloom::pe
