#include "passes/pipeline/stage_shapes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <set>

#include "passes/cost/cycles.h"
#include "passes/pipeline/stage_price.h"
#include "support/parallel_for.h"

namespace waferloom {
namespace {

/// For each length of a side: by how much its fullest PE exceeds an even share, over the kernels that split along it.
std::vector<double> wasteAlong(int axis, const Dataflow& stage, const LayoutChoice& choice,
                               const CompileOptions& options) {
  std::map<int64_t, double> weights;
  const double meanCycles = leastCyclesOf(stage, options.wafer) / static_cast<double>(stage.nodes.size());
  for (size_t node = 0; node < stage.nodes.size(); ++node)
    if (const Computation& work = stage.nodes[node].work; choice.placements[node].axes[axis].isSplit())
      weights[choice.placements[node].axes[axis].extent(work.extents)] +=
          meanCycles + leastKernelCycles(options.wafer, work, Layout());
  std::vector<double> waste(options.widestGrid()[axis] + 1);
  for (int64_t side = 1; side < std::ssize(waste); ++side)
    for (const auto& [extent, weight] : weights)
      waste[side] +=
          weight * static_cast<double>(std::min(roundUp(extent, side), 2 * extent)) / static_cast<double>(extent);
  return waste;
}

/// Of the sides from `side` down by a twentieth, the one that the tensors divide best.
int64_t snapped(int64_t side, const std::vector<double>& waste) {
  return std::min_element(&waste[side - side / 20], &waste[side] + 1) - waste.data();
}

/// All short ones, and then one in every few percent.
std::vector<int64_t> sidesFor(const std::vector<double>& waste) {
  std::vector<int64_t> sides = {std::ssize(waste) - 1};
  for (int64_t side = sides.front(); side >= 1; side -= 1 + side / 20)
    if (const int64_t best = snapped(side, waste); best != sides.back()) sides.push_back(best);
  return sides;
}

/// Where SRAM is short, a stage's area grows with its bytes, and the other stages lose that area. So bytes have a price
/// in time, which rises while they do not fit.
LayoutChoice layoutsThatFit(const Dataflow& stage, GridSize size, const CompileOptions& options) {
  constexpr double kUsableShare = 0.8;
  constexpr int kMostTries = 3;
  const auto pes = static_cast<double>(Rectangle{.size = size}.peCount());
  const double roomBytes = kUsableShare * static_cast<double>(options.wafer.usableSramBytes());
  double cyclesPerByte = 2 * leastCyclesOf(stage, options.wafer) / pes / roomBytes;
  for (int tries = 1;; ++tries, cyclesPerByte *= 5) {
    LayoutChoice choice = searchLayouts(stage, {.size = size}, options, cyclesPerByte);
    const auto bytes = static_cast<double>(priceStage(stage, choice.placements, size, options).sramBytes(stage));
    if (bytes <= roomBytes || evenBytesOf(stage) / pes > roomBytes || tries == kMostTries) return choice;
  }
}

double proportionOf(GridSize size) { return static_cast<double>(size[kX]) / static_cast<double>(size[kY]); }

}  // namespace

bool areAlike(const Dataflow& first, const Dataflow& second) {
  const auto withoutCopies = [](Dataflow::Tensor tensor) {
    tensor.heldCopies = std::min<int64_t>(tensor.heldCopies, 1);
    return tensor;
  };
  return first.nodes == second.nodes &&
         std::ranges::equal(first.tensors, second.tensors, {}, withoutCopies, withoutCopies);
}

GridSize StageShapes::sizeOf(double pes, double widthOverHeight) const {
  const GridSize grid = options_.widestGrid();
  const auto side = [&](double length, int axis) { return std::clamp<int64_t>(std::llround(length), 1, grid[axis]); };
  const int64_t height = side(pes / static_cast<double>(side(std::sqrt(pes * widthOverHeight), kX)), kY);
  return {side(pes / static_cast<double>(height), kX), height};
}

const StageLayouts& StageShapes::search(double pes, double widthOverHeight) {
  // Layouts are searched where sides divide well, since those are the sides that they will get.
  GridSize size = sizeOf(pes, widthOverHeight);
  for (int64_t& side : size)
    if (const auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(side)) / 4; step > 1) side -= side % step;
  const auto known = std::ranges::find(layouts_, size, &StageLayouts::size);
  if (known != layouts_.end()) return *known;
  StageLayouts& found = layouts_.emplace_back(size, layoutsThatFit(*members_.front(), size, options_));
  for (const int axis : kAxes) found.waste[axis] = wasteAlong(axis, *members_.front(), found.choice, options_);
  return found;
}

StageShape StageShapes::price(const StageLayouts& layouts, GridSize size) const {
  const StagePrice price = priceStage(*members_.front(), layouts.choice.placements, size, options_);
  StageShape shape = {size, &layouts, price.computeCycles, price.transferCycles, price.loadedBytes};
  for (const Dataflow* member : members_) shape.sramBytes.push_back(price.sramBytes(*member));
  return shape;
}

void StageShapes::sketch(double likelyPes) {
  constexpr double kAreaStep = 1.12;
  // The first lies this far above the likely area, and layouts are searched anew each time that it has halved.
  constexpr double kHeadroom = 3;
  // With less work than this for each kernel, a further PE only adds distance.
  constexpr double kFewestCyclesPerKernel = 8;
  const Dataflow& stage = *members_.front();
  const int64_t sramBytes = options_.wafer.usableSramBytes();
  const double busyPes =
      leastCyclesOf(stage, options_.wafer) / kFewestCyclesPerKernel / static_cast<double>(stage.nodes.size());
  const double roomyPes = 8 * evenBytesOf(stage) / static_cast<double>(sramBytes);
  const double mostPes =
      std::min({kHeadroom * likelyPes, std::max(busyPes, roomyPes), static_cast<double>(options_.peCount())});

  for (int octave = 0;; ++octave) {
    const double top = std::max(1.0, mostPes) / std::exp2(octave);
    if (top <= 0.9) break;
    const StageLayouts& layouts = search(top / std::numbers::sqrt2, 1);
    bool anyFits = false;
    for (int step = 0; std::pow(kAreaStep, step + 0.5) < 2; ++step)
      for (const double proportion : {0.5, 1.0, 2.0}) {
        const GridSize size = sizeOf(top / std::pow(kAreaStep, step), proportion);
        shapes_.push_back(price(layouts, {snapped(size[kX], layouts.waste[kX]), snapped(size[kY], layouts.waste[kY])}));
        anyFits |= std::ranges::min(shapes_.back().sramBytes) <= sramBytes;
      }
    if (!anyFits && top < likelyPes) break;
  }
}

void StageShapes::fillIn(Interval pes) {
  constexpr std::array kProportions = {0.2, 0.5, 1.0, 2.0, 5.0};
  // Each shape is priced under the two nearest, since which suits it shows only then.
  constexpr double kReachOfProportion = 2.5;
  // Small ones are few, and on a small grid any of them may be the one that packs.
  constexpr int64_t kAlwaysListedPes = 32;
  if (pes.begin * 4 / 5 >= filledPes_.begin && pes.end * 5 / 4 <= filledPes_.end) return;
  const Interval filled = filledPes_;
  filledPes_ = filled.around({pes.begin * 2 / 3, pes.end * 3 / 2 + 2});
  const GridSize grid = options_.widestGrid();
  const size_t first = shapes_.size();
  std::set<std::pair<const StageLayouts*, GridSize>> listed;
  for (const double proportion : kProportions) {
    const StageLayouts& layouts =
        search(std::sqrt(static_cast<double>(pes.begin) * static_cast<double>(pes.end)), proportion);
    for (const int64_t width : sidesFor(layouts.waste[kX]))
      for (const int64_t height : sidesFor(layouts.waste[kY])) {
        const int64_t area = width * height;
        const double stretch = proportionOf({width, height}) / proportion;
        const bool spansTheGrid = (width == grid[kX] && stretch > 1) || (height == grid[kY] && stretch < 1);
        const bool isNear = spansTheGrid || std::max(stretch, 1 / stretch) <= kReachOfProportion;
        const auto isListedUnder = [&](const Interval& range) {
          return area < range.end && (area <= kAlwaysListedPes || (area >= range.begin && isNear));
        };
        if (isListedUnder(filledPes_) && !isListedUnder(filled) &&
            listed.emplace(&layouts, GridSize{width, height}).second)
          shapes_.push_back({{width, height}, &layouts});
      }
  }
  const std::span listedNow = std::span(shapes_).subspan(first);
  parallelFor(std::ssize(listedNow), [&](size_t i) { listedNow[i] = price(*listedNow[i].layouts, listedNow[i].size); });
}

}  // namespace waferloom
