#pragma once

#include "passes/pe/placed_tensor.h"

namespace waferloom::pe {

/// One run of a movement: one of its slices, in one round of the repeats around it.
struct Move {
  const waferloom::Program& program;
  const Movement& movement;
  int64_t iteration = 0;
  Rounds rounds;

  /// Whether its slice lies past the last.
  bool isEmpty() const {
    return movement.slice && movement.slice->range(typeOf(movement.source).shape, iteration).empty();
  }
  /// That of its source, or else of its destination.
  Rectangle onWafer() const {
    return typeOf(typeOf(movement.source).layout ? movement.source : movement.destination).layout.value().rectangle;
  }
  PlacedTensor source() const { return {program, movement.source, onWafer(), movement.slice, iteration, rounds}; }
  PlacedTensor destination() const {
    return {program, movement.destination, onWafer(), movement.slice, iteration, rounds};
  }
  const BufferType& typeOf(BufferId buffer) const { return program.buffers[buffer].type; }
};

}  // namespace waferloom::pe
