// Neighbouring ops that run together, piece by piece, so that what passes between them stays in the cache.
//
// Attention's two products and its softmax share the dimensions of the sample, the head and the query. Cut along those,
// the scores of one piece are made, used and overwritten without ever reaching memory.
#pragma once

#include <span>

#include "simulator/joined/dataflow.h"

namespace waferloom::joined {

/// A dimension that all the ops of a group have, and along which they need nothing of each other's other pieces.
struct Cut {
  /// In each op's iteration space.
  Dims dims;
  int64_t extent = 1;
  /// Of a piece. The last may be shorter.
  int64_t length = 1;
  /// Whether some output lacks it, so that all the pieces along it go into the same elements.
  bool isSummed = false;

  int64_t pieces() const { return ceilDiv(extent, length); }
};

struct Group {
  /// Positions in `Dataflow::ops`. A marker of a repeat is a group by itself.
  Interval ops;
  std::vector<Cut> cuts;
  /// The pieces along the summed cuts are dealt out to this many tasks, each with partial results of its own.
  int64_t lanes = 1;

  int64_t pieces() const;
  /// Along the summed cuts, and along the others.
  int64_t summedPieces() const;
  int64_t freePieces() const { return pieces() / summedPieces(); }
  int64_t tasks() const { return freePieces() * lanes; }
  /// The iteration space of a whole piece. `member` counts the group's ops.
  Shape pieceOf(const Op& op, size_t member) const;
  /// Whether every piece has elements of its own in the operand, and whether all have the same ones.
  bool divides(const Operand& operand, size_t member) const;
  bool shares(const Operand& operand, size_t member) const;
};

/// Whether the operand lives within the group, so that a thread holds only one piece of it at a time.
bool isLocal(const Dataflow& flow, std::span<const Interval> lives, const Group& group, size_t member,
             const Operand& operand);

/// Of a product: the input that is packed, because it runs along the innermost dimension of the result.
size_t packedInputOf(const Dataflow& flow, const Op& product);

/// A product as `batches` products of matrices. The columns are those of the packed input.
struct MatrixSizes {
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t terms = 1;
};
MatrixSizes matrixSizesOf(const Dataflow& flow, const Op& product, const Shape& extents);

/// Whether all the pieces of a product would pack the same matrix, so that it is done once before them.
bool packsAhead(const Dataflow& flow, const Group& group, size_t member);

}  // namespace waferloom::joined
