// Steps through the program without data, following which slices of each buffer are valid or in flight.
//
// What passes has no dependence between one slice and the next, other than summing. That is what lets an engine join
// a loop's iterations into one.
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "ir/program/verify.h"
#include "support/arithmetic.h"

namespace waferloom {
namespace {

/// One slice of a buffer, numbered from the first. Where a `Piece` is optional, absent means the whole buffer.
struct Piece {
  int dim;
  int64_t size;
  int64_t number;
  auto operator<=>(const Piece&) const = default;
};

std::optional<Piece> pieceAt(const std::optional<Slice>& slice, int64_t iteration) {
  if (!slice) return std::nullopt;
  return Piece{slice->dim, slice->size, iteration + slice->ahead};
}

bool areCutAlike(const std::optional<Piece>& first, const std::optional<Piece>& second) {
  return first && second && first->dim == second->dim && first->size == second->size;
}

/// The PEs and external tensors that one concurrent region uses.
struct Claims {
  std::set<Rectangle> rectangles;
  std::set<BufferId> reads;
  std::set<BufferId> writes;
};

class DataflowChecker {
 public:
  explicit DataflowChecker(const Program& program) : program_(program), states_(program.buffers.size()) {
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
    const Origin* origin;
  };
  struct Write {
    const Loop* loop = nullptr;
    const Origin* origin = nullptr;
    std::optional<Piece> piece;
  };
  struct State {
    bool whole = false;
    std::set<Piece> valid;
    std::deque<Transfer> arriving;
    int departing = 0;
    /// The last loop in which it was read whole, or in slices that the loop had not written.
    const Loop* readDuring = nullptr;
    Write lastWrite;
    int64_t writeCount = 0;
    /// For a window: the tensor that its first slice was streamed from, and that tensor's `writeCount` then.
    std::pair<BufferId, int64_t> streamedFrom = {-1, 0};
  };

  State& stateOf(BufferId id) { return states_[memoryOf_[id]]; }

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
    return std::ranges::any_of(stateOf(id).arriving,
                               [&](const Transfer& transfer) { return collide(id, transfer.piece, piece); });
  }

  void read(BufferId id, const std::optional<Piece>& piece) {
    State& state = stateOf(id);
    if (isArriving(id, piece)) complain("reads", id, "while it is still arriving; wait for it first");
    if (piece && state.valid.contains(*piece)) return;
    if (!state.whole) complain("reads", id, "where nothing has put the values it needs");
    state.readDuring = loop_;
  }

  void beginWrite(BufferId id, const std::optional<Piece>& piece) {
    State& state = stateOf(id);
    if (isArriving(id, piece) || state.departing > 0) complain("overwrites", id, "while it is in flight; wait first");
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
    if (piece) state.valid.insert(*piece);
    state.whole = !piece || std::ssize(state.valid) == ceilDiv(type.shape[piece->dim], piece->size);
  }

  void run(const Kernel& kernel) {
    const Einsum& einsum = kernel.computation.einsum;
    for (size_t i = 0; i < kernel.inputs.size(); ++i)
      read(kernel.inputs[i], pieceAt(kernel.sliceOf(einsum.inputs[i]), iteration_));
    for (size_t i = 0; i < kernel.outputs.size(); ++i) {
      const std::optional<Piece> piece = pieceAt(kernel.sliceOf(einsum.outputs[i]), iteration_);
      beginWrite(kernel.outputs[i], piece);
      const bool stillSumming = loop_ != nullptr && !piece && iteration_ + 1 < loop_->count;
      if (!stillSumming) endWrite(kernel.outputs[i], piece);
    }
  }

  void run(const Movement& movement) {
    const Shape& shape = program_.buffers[movement.source].type.shape;
    if (movement.slice && movement.slice->range(shape, iteration_).empty()) return;
    const std::optional<Piece> piece = pieceAt(movement.slice, iteration_);
    read(movement.source, piece);
    const std::pair contents(memoryOf_[movement.source], stateOf(movement.source).writeCount);
    std::pair<BufferId, int64_t>& streamedFrom = stateOf(movement.destination).streamedFrom;
    if (!piece || movement.slice->ahead == 0) {
      streamedFrom = contents;
    } else if (streamedFrom != contents) {
      complain("runs ahead into", movement.destination, "with other contents than its first slice came from");
    }
    if (movement.add && !program_.buffers[movement.destination].isPersistent())
      complain("adds to", movement.destination, "which has no name, and so no value to start from");
    beginWrite(movement.destination, piece);
    if (!movement.async) {
      endWrite(movement.destination, piece);
      return;
    }
    stateOf(movement.destination).arriving.push_back({piece, movement.source, origin_});
    ++stateOf(movement.source).departing;
  }

  void run(const Wait& wait) {
    std::deque<Transfer>& arriving = stateOf(wait.buffer).arriving;
    if (arriving.empty()) {
      complain("waits for", wait.buffer, "but nothing is on its way there");
      return;
    }
    endWrite(wait.buffer, arriving.front().piece);
    --stateOf(arriving.front().source).departing;
    arriving.pop_front();
  }

  void run(const Loop& loop) {
    loop_ = &loop;
    for (iteration_ = 0; iteration_ < loop.count && !fault_; ++iteration_) run(loop.body);
    loop_ = nullptr;
    iteration_ = 0;
  }

  void run(const Parallel& parallel) {
    if (std::ranges::any_of(states_, [](const State& state) { return !state.arriving.empty(); }))
      fault_ = Fault{*origin_, "starts while a movement is in flight; wait for it first", {}};
    std::vector<Claims> earlier;
    for (const Sequence& region : parallel.regions) {
      const Claims claims = claimsOf(region);
      for (const Claims& other : earlier) checkApart(claims, other);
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
    run(sequence);
    for (const State& state : states_)
      if (!fault_ && !state.arriving.empty()) fault_ = Fault{*state.arriving.front().origin, "is never waited for", {}};
  }

  Claims claimsOf(const Sequence& region) const {
    Claims claims;
    const auto claim = [&](BufferId id, std::set<BufferId>& tensors) {
      if (const std::optional<Layout>& layout = program_.buffers[id].type.layout)
        claims.rectangles.insert(layout->rectangle);
      tensors.insert(memoryOf_[id]);
    };
    walk(region, [&](const Instruction& instruction) {
      const Accesses accesses = accessesOf(instruction);
      for (const BufferId id : accesses.reads) claim(id, claims.reads);
      for (const BufferId id : accesses.writes) claim(id, claims.writes);
    });
    return claims;
  }

  void checkApart(const Claims& first, const Claims& second) {
    for (const Rectangle& rectangle : first.rectangles)
      for (const Rectangle& other : second.rectangles)
        if (!fault_ && rectangle.overlaps(other)) fault_ = Fault{*origin_, "has regions whose rectangles overlap", {}};
    for (const auto& [writer, user] : {std::pair(&first, &second), std::pair(&second, &first)})
      for (const BufferId id : writer->writes)
        if (user->reads.contains(id) || user->writes.contains(id))
          complain("has one region that writes", id, "and another that uses it");
  }

  const Program& program_;
  std::vector<State> states_;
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
