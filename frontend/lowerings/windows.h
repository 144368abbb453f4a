// What convolution, pooling, upsampling and padding share: along each axis, an element of the output is made of a few
// elements of the input, its taps. Those are worked out on the host, and reach the graph as small tables.
#pragma once

#include "frontend/lowerings/call.h"

namespace waferloom::csx {

struct Tap {
  /// Outside the input, it counts for nothing.
  int64_t position = -1;
  double weight = 1;
};
/// For each element of the output.
using Taps = std::vector<std::vector<Tap>>;

/// The windows of a convolution or a pool along one axis.
struct Sliding {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  /// With `roundsUp`, a last window that starts within the input counts even if it ends beyond the padding.
  int64_t countIn(int64_t extent, bool roundsUp = false) const;
  Taps taps(int64_t count) const;
};

/// The taps along the last dimensions of a tensor.
class Windows {
 public:
  /// `extents` are the input's along those dimensions.
  Windows(const Call& call, const Shape& extents, const std::vector<Taps>& taps);

  /// Each of those dimensions becomes two: the output's, and its taps'. One that counts for nothing is zero.
  graph::Expr unfold(const graph::Expr& input) const;
  /// The transpose of that.
  graph::Expr fold(const graph::Expr& unfolded) const;
  /// The weighted sum of each output's taps, one axis after the other, and the transpose of that.
  graph::Expr resample(const graph::Expr& input) const;
  graph::Expr resampleBack(const graph::Expr& gradient) const;
  /// The largest of each output's taps, and the row-major position of the first such among the input's last dimensions.
  std::array<graph::Expr, 2> largest(const graph::Expr& input) const;

 private:
  struct Axis {
    int64_t extent;
    /// Both are [outputs, taps]. A tap that counts for nothing has position 0 and weight 0.
    graph::Expr positions;
    graph::Expr weights;
    bool isIdentity;
    bool hasAbsentTaps;

    graph::Expr unfold(const graph::Expr& input, int dim) const;
    graph::Expr fold(const graph::Expr& unfolded, int dim) const;
    graph::Expr weighted(const graph::Expr& unfolded, int dim) const;
    /// With `filler` for the taps that count for nothing.
    graph::Expr masked(const graph::Expr& unfolded, int dim, double filler) const;
  };

  graph::Expr masked(const graph::Expr& unfolded) const;
  int firstDim(int rank, int dimsPerAxis) const { return rank - dimsPerAxis * static_cast<int>(axes_.size()); }

  std::vector<Axis> axes_;
};

}  // namespace waferloom::csx
