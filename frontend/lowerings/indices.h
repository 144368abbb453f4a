// The ways in which ATen names elements, each brought to positions along one dimension.
#pragma once

#include "frontend/lowerings/call.h"

namespace waferloom::csx {

/// Positions along `dim` of a tensor.
struct Indices {
  int dim = 0;
  /// The tensor's dimensions along which they vary, `dim` among them.
  Dims dims;
  graph::Expr values;
  /// Of what they name.
  Shape shape;

  /// For `gather` and `scatter`, whose arguments run (input, dim, index). They may cover only a corner of the input.
  static Indices ofEachElement(const Call& call);
  /// For `index_select` and its kin, which have the same arguments, but one index for each slice.
  static Indices ofEachSlice(const Call& call);

  /// The part of `input` that has their extents along all other dimensions.
  graph::Expr cornerOf(const graph::Expr& input) const;
};

/// `x[i, :, j]`, whose arguments run (input, indices).
class AdvancedIndex {
 public:
  explicit AdvancedIndex(const Call& call);

  /// The input with its indexed dimensions joined into one, and back.
  graph::Expr join(const graph::Expr& input) const;
  graph::Expr split(const graph::Expr& joined) const;

  int dim() const { return dim_; }
  /// Along the joined dimension. They have the shape to which the indices broadcast.
  const graph::Expr& positions() const { return positions_; }

 private:
  Shape shape_;
  Dims indexed_;
  /// The input's dimensions, with the indexed ones next to each other.
  Dims order_;
  int dim_ = 0;
  graph::Expr positions_;
};

/// The list of optional tensors that is argument 1.
std::vector<at::Tensor> indexTensorsOf(const Call& call);

}  // namespace waferloom::csx
