// The pe program of a full-size model, which is far too long to write out, as the distinct pieces that it is made of.
#pragma once

#include "passes/pe/exchange.h"
#include "passes/pe/move.h"
#include "passes/pe/reduce.h"

namespace waferloom::pe {

/// What all PEs and routers do for one slice of one movement. A PE's code is that of the pieces in their order, with
/// calls and waits in between, and likewise a router's steps.
///
/// Layers and micro-batches use the same pieces on other buffers, so each is listed once.
struct Piece {
  Move move;
  Origin origin;
  /// The partial results are combined by one piece, and sent on by another.
  std::variant<ReduceOptions, ExchangeOptions> work;
  /// In one run of the program. Lanes that are taken in turn count as equal shares.
  double uses = 0;

  /// A program by itself, whose buffers are the movement's source and destination. Every step has a count.
  Program lower(const Wafer& wafer) const;
};

/// `program` must outlive them.
std::vector<Piece> piecesOf(const waferloom::Program& program, const Wafer& wafer);

/// All of its buffers and kernels, and code that calls each kernel once.
Program kernelsOf(const waferloom::Program& program);

}  // namespace waferloom::pe
