// Steps through the program without data, following which slices of each buffer are valid or in flight.
//
// What passes has no dependence between one slice and the next, other than summing. That is what lets an engine join
// a loop's iterations into one. The rounds of a repeat all use the same buffers, so one stands for them all.
#include <fmt/format.h>

#include <algorithm>

#include <map>
#include <set>
#include <utility>

#include "ir/program/verify.h"

namespace waferloom {
namespace {

/// One slice of a buffer, numbered from the first. Where a `Piece` is optional, absent means the whole buffer.
struct Piece {
  const Slice* cut;
  int64_t number;
};

std::optional<Piece> pieceAt(const std::optional<Slice>& slice, int64_t iteration) {
  if (!slice) return std::nullopt;
  return Piece{&*slice, iteration + slice->ahead};
}

bool areCutAlike(const std::optional<Piece>& first, const std::optional<Piece>& second) {
  return first && second && first->cut->cutsLike(*second->cut);
}

/// With at most two slots and one slice ahead, a loop soon repeats itself every two iterations.
bool loopsArePeriodic(const Program& program) {
  bool arePeriodic =
      std::ranges::all_of(program.buffers, [](const Buffer& buffer) { return buffer.type.slotCount() <= 2; });
  walk(program.body, [&](const Instruction& instruction) {
    if (const auto* movement = std::get_if<Movement>(&instruction.action))
      arePeriodic &= !movement->slice || movement->slice->ahead <= 1;
    if (const auto* wait = std::get_if<Wait>(&instruction.action)) arePeriodic &= wait->leaving.value_or(0) <= 1;
  });
  return arePeriodic;
}

/// The PEs and external tensors that one concurrent region uses.
struct RegionUses {
  std::set<Rectangle> rectangles;
  std::set<BufferId> reads;
  std::set<BufferId> writes;
};

class DataflowChecker {
 public:
  explicit DataflowChecker(const Program& program)
      : program_(program), shortensLoops_(loopsArePeriodic(program)), states_(program.buffers.size()) {
    std::map<std::string, BufferId> firstWithName;
    for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
      const Buffer& buffer = program.buffers[id];
      memoryOf_.push_back(buffer.isPersistent() ? firstWithName.try_emplace(buffer.name, id).first->second : id);
      states_[id].whole = buffer.isPersistent() || buffer.storage == Storage::Iota;
    }
  }

  std::optional<Fault> check() {
    runToCompletion(program_.body);
    return fault_;
  }

 private:
  struct Transfer {
    std::optional<Piece> piece;
    BufferId source;
    /// It may be waited for under another buffer of the same name.
    BufferId destination;
    const Origin* origin;
    const Repeat* repeat;
  };
  struct Write {
    const Loop* loop = nullptr;
    const Origin* origin = nullptr;
    std::optional<Piece> piece;
  };
  struct State {
    bool whole = false;
    std::vector<Piece> valid;
    /// Oldest first.
    std::vector<Transfer> arriving;
    std::vector<std::optional<Piece>> departing;
    int arrivingInParts = 0;
    /// Its parts have filled one dimension from the start to here.
    std::pair<int, int64_t> filled;
    /// The last loop in which it was read whole, or in slices that the loop had not written.
    const Loop* readDuring = nullptr;
    Write lastWrite;
    int64_t writeCount = 0;
    /// For a window: the tensor that its first slice was streamed from, and that tensor's `writeCount` then.
    std::pair<BufferId, int64_t> streamedFrom = {-1, 0};
  };

  State& stateOf(BufferId id) { return states_[memoryOf_[id]]; }

  /// The iterations, and so the slices, that stand for `count` of them.
  int64_t steppedThrough(int64_t count) const {
    constexpr int64_t kEnough = 4;
    return shortensLoops_ && count > kEnough ? kEnough + count % 2 : count;
  }

  static bool holds(const State& state, const Piece& piece) {
    return std::ranges::any_of(
        state.valid, [&](const Piece& held) { return held.number == piece.number && areCutAlike(held, piece); });
  }

  bool isDeparting(BufferId id, const std::optional<Piece>& piece) {
    return std::ranges::any_of(stateOf(id).departing, [&](const auto& leaving) { return collide(id, leaving, piece); });
  }

  void complain(std::string_view before, BufferId id, std::string_view after) {
    if (!fault_) fault_ = Fault{*origin_, fmt::format("{} {} {}", before, describe(program_.buffers[id]), after), {}};
  }

  /// Whether two pieces of a buffer occupy the same memory.
  bool collide(BufferId id, const std::optional<Piece>& first, const std::optional<Piece>& second) const {
    if (!areCutAlike(first, second)) return true;
    const std::optional<Window>& window = program_.buffers[id].type.window;
    return window ? (first->number - second->number) % window->slots == 0 : first->number == second->number;
  }

  bool isArriving(BufferId id, const std::optional<Piece>& piece) {
    return stateOf(id).arrivingInParts > 0 || std::ranges::any_of(stateOf(id).arriving, [&](const Transfer& transfer) {
             return collide(id, transfer.piece, piece);
           });
  }

  void read(BufferId id, const std::optional<Piece>& piece) {
    State& state = stateOf(id);
    if (isArriving(id, piece)) complain("reads", id, "while it is still arriving; wait for it first");
    if (const std::optional<Part>& part = program_.buffers[id].part) {
      read(part->whole, std::nullopt);
      return;
    }
    if (piece && holds(state, *piece)) return;
    if (!state.whole) complain("reads", id, "where nothing has put the values it needs");
    state.readDuring = loop_;
  }

  void beginWrite(BufferId id, const std::optional<Piece>& piece) {
    State& state = stateOf(id);
    if (isArriving(id, piece) || isDeparting(id, piece))
      complain("overwrites", id, "while it is in flight; wait first");
    if (const BufferId whole = program_.wholeOf(id); whole != id) {
      if (!stateOf(whole).arriving.empty() || !stateOf(whole).departing.empty())
        complain("overwrites a part of", whole, "while it is in flight; wait first");
      if (loop_ != nullptr && stateOf(whole).readDuring == loop_)
        complain("overwrites a part of", whole, "which its loop has already read");
      ++stateOf(whole).writeCount;
    }
    if (loop_ != nullptr && state.readDuring == loop_) complain("overwrites", id, "which its loop has already read");
    const Write earlier = std::exchange(state.lastWrite, {loop_, origin_, piece});
    if (loop_ != nullptr && earlier.loop == loop_ && earlier.origin != origin_ && !areCutAlike(earlier.piece, piece))
      complain("writes", id, "which its loop also writes, and not in the same slices");
    ++state.writeCount;
    if (state.whole || !piece) state.valid.clear();
    state.whole = false;
    if (program_.buffers[id].type.window)
      std::erase_if(state.valid, [&](const Piece& held) { return collide(id, held, piece); });
  }

  void endWrite(BufferId id, const std::optional<Piece>& piece) {
    State& state = stateOf(id);
    const BufferType& type = program_.buffers[id].type;
    if (piece && !holds(state, *piece)) state.valid.push_back(*piece);
    state.whole = !piece || std::ssize(state.valid) == steppedThrough(piece->cut->count(type.shape));
    if (state.whole) fillWhole(id);
  }

  /// Counts a part as written in every round.
  void fillWhole(BufferId id) {
    const std::optional<Part>& part = program_.buffers[id].part;
    if (!part) return;
    State& whole = stateOf(part->whole);
    if (part->first != 0 && whole.filled != std::pair(part->dim, part->first)) return;
    const int64_t rounds = part->depth > 0 ? repeats_[part->depth - 1]->count : 1;
    whole.filled = {part->dim, part->first + rounds * program_.buffers[id].type.shape[part->dim]};
    if (whole.filled.second < program_.buffers[part->whole].type.shape[part->dim]) return;
    whole.whole = true;
    fillWhole(part->whole);
  }

  std::optional<Piece> pieceOf(const Kernel& kernel, const Dims& subscripts) {
    const std::optional<Slice> slice = kernel.sliceOf(subscripts);
    return slice ? std::optional(Piece{&*kernelSlices_.insert(*slice).first, iteration_}) : std::nullopt;
  }

  const Repeat* innermostRepeat() const { return repeats_.empty() ? nullptr : repeats_.back(); }

  void run(const Kernel& kernel) {
    const Einsum& einsum = kernel.computation.einsum;
    for (size_t i = 0; i < kernel.inputs.size(); ++i) read(kernel.inputs[i], pieceOf(kernel, einsum.inputs[i]));
    for (size_t i = 0; i < kernel.outputs.size(); ++i) {
      const std::optional<Piece> piece = pieceOf(kernel, einsum.outputs[i]);
      beginWrite(kernel.outputs[i], piece);
      const bool stillSumming = loop_ != nullptr && !piece && iteration_ + 1 < steppedThrough(loop_->count);
      if (!stillSumming) endWrite(kernel.outputs[i], piece);
    }
  }

  void run(const Movement& movement) {
    const Shape& shape = program_.buffers[movement.source].type.shape;
    const std::optional<Piece> piece = pieceAt(movement.slice, iteration_);
    if (piece && piece->number >= steppedThrough(piece->cut->count(shape))) return;
    read(movement.source, piece);
    const std::pair contents(memoryOf_[movement.source], stateOf(program_.wholeOf(movement.source)).writeCount);
    std::pair<BufferId, int64_t>& streamedFrom = stateOf(movement.destination).streamedFrom;
    if (!piece || movement.slice->ahead == 0) {
      streamedFrom = contents;
    } else if (streamedFrom != contents) {
      complain("runs ahead into", movement.destination, "with other contents than its first slice came from");
    }
    const BufferId whole = program_.wholeOf(movement.destination);
    if (movement.add && !program_.buffers[whole].isPersistent() && iteration_ == 0 && !stateOf(whole).whole)
      complain("adds to", movement.destination, "which has no value to start from");
    beginWrite(movement.destination, piece);
    if (!movement.async) {
      endWrite(movement.destination, piece);
      return;
    }
    stateOf(movement.destination)
        .arriving.push_back({piece, movement.source, movement.destination, origin_, innermostRepeat()});
    if (whole != movement.destination) ++stateOf(whole).arrivingInParts;
    const bool isPart = program_.buffers[movement.source].part.has_value();
    stateOf(program_.wholeOf(movement.source)).departing.push_back(isPart ? std::nullopt : piece);
    ++inFlight_;
  }

  void run(const Wait& wait) {
    std::vector<Transfer>& arriving = stateOf(wait.buffer).arriving;
    const int64_t left = wait.leaving.value_or(std::ssize(arriving) - 1);
    if (left < 0) {
      complain("waits for", wait.buffer,
               wait.leaving ? "to have fewer than no movements left" : "but nothing is on its way there");
      return;
    }
    while (std::ssize(arriving) > left) completeOldest(arriving);
  }

  void completeOldest(std::vector<Transfer>& arriving) {
    const Transfer transfer = arriving.front();
    const BufferId id = transfer.destination;
    arriving.erase(arriving.begin());
    if (transfer.repeat != innermostRepeat()) complain("waits in every round for", id, "which arrives only once");
    endWrite(id, transfer.piece);
    if (const BufferId whole = program_.wholeOf(id); whole != id) --stateOf(whole).arrivingInParts;
    // Where several have left, any that is not known to be this one stays.
    auto& departing = stateOf(program_.wholeOf(transfer.source)).departing;
    const bool isWhole = !transfer.piece || program_.buffers[transfer.source].part;
    departing.erase(std::ranges::find_if(departing, [&](const std::optional<Piece>& leaving) {
      return isWhole ? !leaving
                     : leaving && leaving->cut == transfer.piece->cut && leaving->number == transfer.piece->number;
    }));
    --inFlight_;
  }

  void run(const Loop& loop) {
    constexpr int64_t kMostSteps = 1024;
    if (steppedThrough(loop.count) > kMostSteps)
      fault_ = Fault{
          *origin_,
          fmt::format("may count only up to {} in a program with more than two slots, or more than one slice ahead",
                      kMostSteps),
          {}};
    loop_ = &loop;
    for (iteration_ = 0; iteration_ < steppedThrough(loop.count) && !fault_; ++iteration_) run(loop.body);
    loop_ = nullptr;
    iteration_ = 0;
  }

  void run(const Repeat& repeat) {
    repeats_.push_back(&repeat);
    runToCompletion(repeat.body);
    repeats_.pop_back();
  }

  void requireNothingInFlight() {
    if (inFlight_ > 0) fault_ = Fault{*origin_, "starts while a movement is in flight; wait for it first", {}};
  }

  void run(const Phase& /*phase*/) { requireNothingInFlight(); }

  void run(const Parallel& parallel) {
    requireNothingInFlight();
    std::vector<RegionUses> earlier;
    for (const Sequence& region : parallel.regions) {
      const RegionUses claims = usesOf(region);
      for (const RegionUses& other : earlier) checkApart(claims, other);
      earlier.push_back(claims);
    }
    for (const Sequence& region : parallel.regions) runToCompletion(region);
  }

  void run(const Sequence& sequence) {
    for (const Instruction& instruction : sequence) {
      if (fault_) return;
      origin_ = &instruction.origin;
      std::visit([this](const auto& action) { this->run(action); }, instruction.action);
    }
  }

  void runToCompletion(const Sequence& sequence) {
    const int64_t inFlightBefore = inFlight_;
    run(sequence);
    if (inFlight_ == inFlightBefore) return;
    for (const State& state : states_)
      for (const Transfer& transfer : state.arriving)
        if (!fault_ && transfer.repeat == innermostRepeat())
          fault_ = Fault{*transfer.origin, "is never waited for", {}};
  }

  RegionUses usesOf(const Sequence& region) const {
    RegionUses claims;
    const auto claim = [&](BufferId id, std::set<BufferId>& tensors) {
      if (const std::optional<Layout>& layout = program_.buffers[id].type.layout)
        claims.rectangles.insert(layout->rectangle);
      tensors.insert(memoryOf_[program_.wholeOf(id)]);
    };
    walk(region, [&](const Instruction& instruction) {
      const Accesses accesses = accessesOf(instruction);
      for (const BufferId id : accesses.reads) claim(id, claims.reads);
      for (const BufferId id : accesses.writes) claim(id, claims.writes);
    });
    return claims;
  }

  void checkApart(const RegionUses& first, const RegionUses& second) {
    for (const Rectangle& rectangle : first.rectangles)
      for (const Rectangle& other : second.rectangles)
        if (!fault_ && rectangle.overlaps(other)) fault_ = Fault{*origin_, "has regions whose rectangles overlap", {}};
    for (const auto& [writer, user] : {std::pair(&first, &second), std::pair(&second, &first)})
      for (const BufferId id : writer->writes)
        if (user->reads.contains(id) || user->writes.contains(id))
          complain("has one region that writes", id, "and another that uses it");
  }

  const Program& program_;
  bool shortensLoops_;
  std::vector<State> states_;
  /// Gives the slices of kernels' operands somewhere to be.
  std::set<Slice> kernelSlices_;
  std::vector<const Repeat*> repeats_;
  int64_t inFlight_ = 0;
  /// External buffers with one name are one memory, tracked under the first of them.
  std::vector<BufferId> memoryOf_;
  const Loop* loop_ = nullptr;
  int64_t iteration_ = 0;
  const Origin* origin_ = nullptr;
  std::optional<Fault> fault_;
};

}  // namespace

std::optional<Fault> verifyDataflow(const Program& program) { return DataflowChecker(program).check(); }

}  // namespace waferloom
