// The rectangles that some equal stages could have, each with its time and SRAM. Repeated layers are priced once.
#pragma once

#include <deque>

#include "passes/grid/layout_search.h"

namespace waferloom {

struct StageLayouts {
  /// Of the rectangle for which they were found.
  GridSize size = {1, 1};
  LayoutChoice choice;
  /// For each axis and length of that side: how unevenly the kernels divide over it.
  std::array<std::vector<double>, 2> waste;
};

struct StageShape {
  GridSize size = {1, 1};
  const StageLayouts* layouts = nullptr;
  double computeCycles = 0;
  double transferCycles = 0;
  double loadedBytes = 0;
  /// For each member, without code.
  std::vector<int64_t> sramBytes;
};

/// Whether two stages differ at most in how many micro-batches they hold.
bool areAlike(const Dataflow& first, const Dataflow& second);

class StageShapes {
 public:
  /// The first member holds most. They and the options must outlive this.
  StageShapes(std::vector<const Dataflow*> members, const CompileOptions& options)
      : members_(std::move(members)), options_(options) {}

  /// A few shapes for each of a ladder of areas from some way above `likelyPes` down to where none fits.
  void sketch(double likelyPes);
  /// Shapes of all proportions around these areas, unless it has those already.
  void fillIn(Interval pes);

  const std::vector<StageShape>& shapes() const { return shapes_; }

 private:
  /// For a rectangle as near to that as the grid lets it be.
  const StageLayouts& search(double pes, double widthOverHeight);
  GridSize sizeOf(double pes, double widthOverHeight) const;
  StageShape price(const StageLayouts& layouts, GridSize size) const;

  std::vector<const Dataflow*> members_;
  const CompileOptions& options_;
  std::deque<StageLayouts> layouts_;
  std::vector<StageShape> shapes_;
  Interval filledPes_;
};

}  // namespace waferloom
