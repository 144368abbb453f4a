#include "passes/pe/pieces.h"

#include "passes/pe/lanes.h"
#include "passes/pe/lowering.h"
#include "support/overloaded.h"

namespace waferloom::pe {
namespace {

/// A port lists every run of elements that it moves, so a large tensor's ports take a few columns at a time.
constexpr int64_t kMostElementsAtPorts = 1 << 20;

/// Movements that differ only in which buffers they name.
struct Kind {
  /// Of the source, its whole, the destination and its whole.
  std::array<BufferType, 4> types;
  std::optional<Slice> slice;
  int64_t iterations = 1;
  ReduceOptions reduce;
  std::vector<ExchangeOptions> lanes;

  bool operator==(const Kind&) const = default;
};

/// Where the source and the destination begin in their wholes.
using Starts = std::pair<Offsets, Offsets>;

class PieceFinder {
 public:
  PieceFinder(const waferloom::Program& program, const Wafer& wafer)
      : program_(program), lanes_(program, wafer), reduces_(program) {}

  std::vector<Piece> find() && {
    visit(program_.body);
    for (const auto& [kind, examples] : kinds_)
      for (const auto& [starts, example] : examples) addPieces(kind, example);
    return std::move(pieces_);
  }

 private:
  struct Example {
    const waferloom::Instruction* instruction = nullptr;
    Rounds rounds;
    double uses = 0;
  };
  using Examples = std::map<Starts, Example>;

  void visit(const Sequence& sequence, const Loop* around = nullptr) {
    for (const waferloom::Instruction& instruction : sequence)
      std::visit(Overloaded{[&](const Movement& movement) { add(instruction, examplesOf(movement, around), {}); },
                            [&](const Loop& loop) { visit(loop.body, &loop); },
                            [&](const waferloom::Repeat& repeat) {
                              roundCounts_.push_back(repeat.count);
                              visit(repeat.body);
                              roundCounts_.pop_back();
                            },
                            [&](const Parallel& parallel) {
                              for (const Sequence& region : parallel.regions) visit(region);
                            },
                            [](const auto& /*other*/) {}},
                 instruction.action);
  }

  Examples& examplesOf(const Movement& movement, const Loop* loop) {
    const auto typeOf = [&](BufferId id) { return program_.buffers[id].type; };
    Kind kind;
    kind.types = {typeOf(movement.source), typeOf(program_.wholeOf(movement.source)), typeOf(movement.destination),
                  typeOf(program_.wholeOf(movement.destination))};
    kind.slice = movement.slice;
    kind.iterations = loop != nullptr ? loop->count : 1;
    kind.lanes = lanes_.choicesFor(movement);
    if (isPartial(kind)) kind.reduce = reduces_.of(movement, loop);
    const auto known = std::ranges::find(kinds_, kind, &decltype(kinds_)::value_type::first);
    return known != kinds_.end() ? known->second : kinds_.emplace_back(std::move(kind), Examples()).second;
  }

  static bool isPartial(const Kind& kind) { return kind.types[0].layout.value_or(Layout()).partial().has_value(); }

  /// For all rounds that begin with `rounds`. Only a part differs from one to the next.
  void add(const waferloom::Instruction& instruction, Examples& examples, Rounds rounds) {
    const auto& movement = std::get<Movement>(instruction.action);
    if (rounds.size() < roundCounts_.size() &&
        (program_.buffers[movement.source].part || program_.buffers[movement.destination].part)) {
      const int64_t count = roundCounts_[rounds.size()];
      for (rounds.push_back(0); rounds.back() < count; ++rounds.back()) add(instruction, examples, rounds);
      return;
    }
    const Starts starts = {program_.offsetsOf(movement.source, rounds),
                           program_.offsetsOf(movement.destination, rounds)};
    examples.try_emplace(starts, &instruction, rounds).first->second.uses +=
        uncheckedElementCount({roundCounts_.begin() + std::ssize(rounds), roundCounts_.end()});
  }

  void addPieces(const Kind& kind, const Example& example) {
    std::map<std::pair<Shape, int64_t>, size_t> reduces;
    for (int64_t iteration = 0; iteration < kind.iterations; ++iteration) {
      const Move move = {program_, std::get<Movement>(example.instruction->action), iteration, example.rounds};
      if (move.isEmpty()) continue;
      const Origin& origin = example.instruction->origin;
      const BufferType& source = kind.types[0];
      const Shape extents = kind.slice ? kind.slice->extentsIn(source.shape, iteration) : source.shape;
      if (isPartial(kind)) {
        // In a window, slices of one size differ only in their slot.
        const int64_t place = source.window ? iteration % source.window->slots : iteration;
        const auto [entry, isNew] = reduces.try_emplace({extents, place}, pieces_.size());
        if (isNew) pieces_.push_back({move, origin, kind.reduce});
        pieces_[entry->second].uses += example.uses;
      }
      for (ExchangeOptions lane : kind.lanes)
        for (const std::optional<Interval>& columns : bandsOf(move, elementCount(extents))) {
          lane.columns = columns;
          pieces_.push_back({move, origin, lane, example.uses / static_cast<double>(kind.lanes.size())});
        }
    }
  }

  /// Between ports and PEs nothing leaves its column.
  static std::vector<std::optional<Interval>> bandsOf(const Move& move, int64_t elements) {
    if (move.typeOf(move.movement.source).layout && move.typeOf(move.movement.destination).layout)
      return {std::nullopt};
    const Rectangle pes = move.onWafer();
    const int64_t width = ceilDiv(pes.size[kX], ceilDiv(elements, kMostElementsAtPorts));
    std::vector<std::optional<Interval>> bands;
    for (int64_t x = pes.origin[kX]; x < pes.end(kX); x += width) bands.emplace_back(Interval{x, x + width});
    return bands;
  }

  const waferloom::Program& program_;
  Lanes lanes_;
  ReduceChoices reduces_;
  Shape roundCounts_;
  std::deque<std::pair<Kind, Examples>> kinds_;
  std::vector<Piece> pieces_;
};

/// Gives the piece the two buffers that it names, in place of their numbers in the whole program.
void declareBuffers(Program& piece, const waferloom::Program& grid, BufferId source, BufferId destination) {
  piece.local.codeBytes = grid.codeBytes;
  for (const BufferId id : {source, destination}) piece.local.buffers.emplace_back(grid.buffers[id]).origin.index = 0;
  for (Code& code : piece.codes)
    for (Instruction& instruction : code.tasks.front().body)
      if (auto* vector = std::get_if<Vector>(&instruction.action))
        for (Memory* memory : vector->memories()) memory->buffer = memory->buffer == source ? 0 : 1;
}

}  // namespace

Program Piece::lower(const Wafer& wafer) const {
  PlacedTensor source = move.source();
  const PlacedTensor destination = move.destination();
  const Rectangle both = source.layout().rectangle.around(destination.layout().rectangle);
  Program empty;
  empty.size = {both.end(kX), both.end(kY)};
  empty.places = {placeOf(origin, move.program)};
  Builder builder(std::move(empty));
  if (const auto* reduce = std::get_if<ReduceOptions>(&work)) {
    reduceInPlace(builder, source, wafer, *reduce);
  } else {
    for (const int axis : kAxes)
      if (source.layout().axes[axis].partial) source.keepFirstHolders(axis);
    exchange(builder, source, destination, std::get<ExchangeOptions>(work));
  }
  Program piece = std::move(builder).finishPiece();
  declareBuffers(piece, move.program, source.buffer(), destination.buffer());
  return piece;
}

std::vector<Piece> piecesOf(const waferloom::Program& program, const Wafer& wafer) {
  return PieceFinder(program, wafer).find();
}

Program kernelsOf(const waferloom::Program& program) {
  Builder builder(withoutCode(program));
  const Sequence& kernels = builder.program().local.body;
  for (int number = 0; number < std::ssize(kernels); ++number) {
    builder.setPlace(kernels[number].origin.index);
    builder.append(callersOf(std::get<Kernel>(kernels[number].action)), Call{number});
  }
  return std::move(builder).finish();
}

}  // namespace waferloom::pe
