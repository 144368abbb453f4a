#include "passes/placer/sizing.h"

#include <algorithm>
#include <limits>
#include <map>

namespace waferloom::placer {
namespace {

int lengthOf(const Shape& shape, Side side) { return side == Side::Width ? shape.width : shape.height; }
int thicknessOf(const Shape& shape, Side side) { return side == Side::Width ? shape.height : shape.width; }

Shape shapeOf(const Variant& variant, bool isRotated) {
  return {&variant, isRotated, isRotated ? variant.height : variant.width, isRotated ? variant.width : variant.height};
}

/// Neighbours' centres line up only if their lengths are both odd or both even, so the bound's parity is preferred.
bool suitsBetter(const Shape& shape, const Shape& other, Side side, int bound) {
  const auto rank = [&](const Shape& each) {
    return std::tuple(thicknessOf(each, side), (bound - lengthOf(each, side)) % 2, lengthOf(each, side),
                      each.variant->time);
  };
  return shape.variant != nullptr && (other.variant == nullptr || rank(shape) < rank(other));
}

}  // namespace

ShapeSet::ShapeSet(const KernelModel& model, double timeLimit, const Problem& problem)
    : variants_(model.variants(timeLimit)), mayRotate_(model.mayRotate()) {
  const auto fits = [&](int width, int height) { return width <= problem.width && height <= problem.height; };
  std::erase_if(variants_, [&](const Variant& variant) {
    return !fits(variant.width, variant.height) && !(mayRotate_ && fits(variant.height, variant.width));
  });
  if (variants_.empty()) return;
  if (!std::ranges::is_sorted(variants_, {}, &Variant::split)) std::ranges::stable_sort(variants_, {}, &Variant::split);
  leastArea_ = std::ranges::min(variants_, {}, &Variant::area).area();
  thinnest_ = {tabulate(Side::Width, problem.width), tabulate(Side::Height, problem.height)};
}

std::vector<Shape> ShapeSet::tabulate(Side side, int longest) const {
  std::vector<Shape> table(longest + 1);
  const auto offer = [&](const Shape& shape, int bound) {
    if (bound <= longest && suitsBetter(shape, table[bound], side, bound)) table[bound] = shape;
  };
  for (const Variant& variant : variants_)
    for (const bool isRotated : {false, true})
      if (const Shape shape = shapeOf(variant, isRotated); mayRotate_ || !isRotated)
        offer(shape, lengthOf(shape, side));
  for (int bound = 2; bound <= longest; ++bound)
    for (const int shorter : {bound - 1, bound - 2}) offer(table[shorter], bound);
  const auto shortest = std::ranges::find_if(table, [](const Shape& shape) { return shape.variant != nullptr; });
  std::fill(table.begin(), shortest, *shortest);
  return table;
}

std::span<const Variant> ShapeSet::withSplit(const Split& split) const {
  return std::ranges::equal_range(variants_, split, {}, &Variant::split);
}

std::optional<Shape> ShapeSet::thinnestOf(std::span<const Variant> variants, Side side, int bound) const {
  Shape best;
  for (const Variant& variant : variants)
    for (const bool isRotated : {false, true})
      if (const Shape shape = shapeOf(variant, isRotated);
          (mayRotate_ || !isRotated) && lengthOf(shape, side) <= bound && suitsBetter(shape, best, side, bound))
        best = shape;
  return best.variant != nullptr ? std::optional(best) : std::nullopt;
}

Sizing::Sizing(const Problem& problem, double timeLimit) {
  std::map<const KernelModel*, std::shared_ptr<const ShapeSet>> ofModel;
  for (const Kernel& kernel : problem.kernels) {
    std::shared_ptr<const ShapeSet>& shapes = ofModel[kernel.model.get()];
    if (!shapes) shapes = std::make_shared<ShapeSet>(*kernel.model, timeLimit, problem);
    ofKernel_.push_back(shapes);
  }
}

std::optional<int> Sizing::shapelessKernel() const {
  for (int kernel = 0; kernel < std::ssize(ofKernel_); ++kernel)
    if (of(kernel).variants().empty()) return kernel;
  return std::nullopt;
}

int64_t Sizing::leastArea() const {
  int64_t area = 0;
  for (const auto& shapes : ofKernel_) area += shapes->leastArea();
  return area;
}

std::optional<double> leastTime(const Problem& problem) {
  constexpr double kPrecision = 1e-4;
  // The time that the smallest shapes really take, which may be below the limit.
  const auto reachedWithin = [&](double timeLimit) -> std::optional<double> {
    const Sizing sizing(problem, timeLimit);
    if (sizing.shapelessKernel() || sizing.leastArea() > int64_t{problem.width} * problem.height) return std::nullopt;
    double time = 0;
    for (int kernel = 0; kernel < std::ssize(problem.kernels); ++kernel)
      time = std::max(time, std::ranges::min(sizing.of(kernel).variants(), {}, &Variant::area).time);
    return time;
  };
  std::optional<double> reached = reachedWithin(std::numeric_limits<double>::infinity());
  for (double missed = 0; reached && *reached - missed > kPrecision * *reached;) {
    const double middle = missed == 0 ? *reached / 8 : (missed + *reached) / 2;
    if (const std::optional<double> faster = reachedWithin(middle)) {
      reached = faster;
    } else {
      missed = middle;
    }
  }
  return reached;
}

}  // namespace waferloom::placer
