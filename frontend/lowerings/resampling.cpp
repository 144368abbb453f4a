// Lowerings of ATen's pools, upsampling, and padding from the input itself. Each is a rule for its taps, from which
// the op and its gradient both follow. They find their arguments by name.
#include <fmt/ranges.h>

#include "frontend/lowerings/slices.h"
#include "frontend/lowerings/windows.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

/// One of the last `count` dimensions of the input.
struct SpatialAxis {
  const Call& call;
  size_t index;
  size_t count;
  int64_t extent;

  int64_t setting(std::string_view name) const { return call.along(call.at(name), index); }

  /// The factor that the caller gave in place of a size, if any.
  std::optional<double> scale() const {
    constexpr std::array kNames = {"scales_d", "scales_h", "scales_w"};
    return call[call.at(count == 1 ? "scales" : kNames.at(kNames.size() - count + index))].toOptional<double>();
  }
};

using TapRule = std::function<Taps(const SpatialAxis&)>;

Taps tapsOfEach(int64_t outputs, const std::function<std::vector<Tap>(int64_t output)>& rule) {
  Taps taps;
  for (int64_t output = 0; output < outputs; ++output) taps.push_back(rule(output));
  return taps;
}

Sliding slidingOf(const SpatialAxis& axis) {
  const Call& call = axis.call;
  const int64_t size = axis.setting("kernel_size");
  return {.size = size,
          .stride = call[call.at("stride")].toIntList().empty() ? size : axis.setting("stride"),
          .padding = axis.setting("padding"),
          .dilation = call.has(call.at("dilation")) ? axis.setting("dilation") : 1};
}

Taps poolTaps(const SpatialAxis& axis) {
  const Sliding sliding = slidingOf(axis);
  return sliding.taps(sliding.countIn(axis.extent, axis.call.flag(axis.call.at("ceil_mode"))));
}

/// The count that a window is divided by is a product, with a factor for each axis.
Taps averageTaps(const SpatialAxis& axis) {
  const Call& call = axis.call;
  const int64_t margin = call.flag(call.at("count_include_pad")) ? slidingOf(axis).padding : 0;
  Taps taps = poolTaps(axis);
  for (std::vector<Tap>& row : taps) {
    int64_t divisor = std::ranges::count_if(
        row, [&](const Tap& tap) { return tap.position >= -margin && tap.position < axis.extent + margin; });
    if (const size_t given = call.at("divisor_override"); call.has(given))
      divisor = axis.index == 0 ? call[given].toInt() : 1;
    for (Tap& tap : row) tap.weight = 1 / static_cast<double>(divisor);
  }
  return taps;
}

Taps adaptiveTaps(const SpatialAxis& axis) {
  const Call& call = axis.call;
  const int64_t outputs = call.has(call.at("output_size"))
                              ? axis.setting("output_size")
                              : *(call.shape(0).end() - static_cast<ptrdiff_t>(axis.count - axis.index));
  return tapsOfEach(outputs, [&](int64_t output) {
    const int64_t begin = output * axis.extent / outputs;
    const int64_t end = ceilDiv((output + 1) * axis.extent, outputs);
    std::vector<Tap> row;
    for (int64_t position = begin; position < end; ++position)
      row.push_back({position, 1 / static_cast<double>(end - begin)});
    return row;
  });
}

/// Inputs to an output. Like the positions that follow from it, it is a float32, so that they round as on the CPU.
float ratioOf(const SpatialAxis& axis) {
  if (const double scale = axis.scale().value_or(0); scale > 0) return static_cast<float>(1 / scale);
  return static_cast<float>(axis.extent) / static_cast<float>(axis.setting("output_size"));
}

/// `centre` is where in an element its position is taken.
TapRule nearestTaps(float centre) {
  return [=](const SpatialAxis& axis) {
    return tapsOfEach(axis.setting("output_size"), [&](int64_t output) {
      const auto position = static_cast<int64_t>((static_cast<float>(output) + centre) * ratioOf(axis));
      return std::vector<Tap>{{std::min(position, axis.extent - 1)}};
    });
  };
}

/// R. Keys's kernel, "Cubic convolution interpolation for digital image processing" (1981), with PyTorch's parameter.
double cubicWeightAt(double distance) {
  constexpr double kSlope = -0.75;
  if (distance <= 1) return ((kSlope + 2) * distance - kSlope - 3) * distance * distance + 1;
  return kSlope * (((distance - 5) * distance + 8) * distance - 4);
}

TapRule interpolationTaps(bool isCubic) {
  return [=](const SpatialAxis& axis) {
    const int64_t outputs = axis.setting("output_size");
    const int64_t last = axis.extent - 1;
    return tapsOfEach(outputs, [&](int64_t output) -> std::vector<Tap> {
      if (outputs == axis.extent && !isCubic) return {{output}};
      const auto place = static_cast<float>(output);
      const float source = axis.call.flag(axis.call.at("align_corners"))
                               ? static_cast<float>(last) / static_cast<float>(std::max(outputs - 1, 1L)) * place
                               : ratioOf(axis) * (place + 0.5F) - 0.5F;
      const int64_t before = std::min(static_cast<int64_t>(std::floor(source)), last);
      const double share = std::min(1.0, static_cast<double>(source) - static_cast<double>(before));
      const auto at = [&](int64_t offset) { return std::clamp(before + offset, 0L, last); };
      if (!isCubic) return {{at(0), 1 - share}, {at(1), share}};
      std::vector<Tap> row;
      for (const int offset : {-1, 0, 1, 2}) row.push_back({at(offset), cubicWeightAt(std::abs(share - offset))});
      return row;
    });
  };
}

TapRule paddingTaps(bool reflects) {
  return [=](const SpatialAxis& axis) {
    const size_t pair = 2 * (axis.count - 1 - axis.index);
    const int64_t before = axis.call.along(axis.call.at("padding"), pair);
    const int64_t after = axis.call.along(axis.call.at("padding"), pair + 1);
    const int64_t last = axis.extent - 1;
    if (reflects && std::max(before, after) > last)
      fail(Status::InvalidInput, "it cannot reflect {} of {} elements", std::max(before, after), axis.extent);
    return tapsOfEach(before + axis.extent + after, [&](int64_t output) {
      const int64_t position = output - before;
      return std::vector<Tap>{{reflects ? last - std::abs(last - std::abs(position)) : std::clamp(position, 0L, last)}};
    });
  };
}

Windows windowsOf(const Call& call, size_t axes, const TapRule& rule) {
  const size_t input = call.at("self");
  const Shape shape = call.has(input) ? call.shape(input) : call[call.at("input_size")].toIntVector();
  if (shape.size() <= axes || shape.size() > axes + 2)
    fail(Status::InvalidInput, "its input is {}, but must have channels and {} more dimensions", shape, axes);
  const Shape extents(shape.end() - static_cast<ptrdiff_t>(axes), shape.end());
  std::vector<Taps> taps;
  for (const int64_t extent : extents) taps.push_back(rule({call, taps.size(), axes, extent}));
  return {call, extents, taps};
}

/// Adds an op that is a weighted sum of its taps, and its gradient.
void addLinear(Lowerings& ops, const std::string& name, size_t axes, const TapRule& rule, bool takesIntegers = false) {
  ops[name] = [=](const Call& call) {
    if (!takesIntegers && call.element(0) != ElementType::Float32)
      fail(Status::Unsupported, "it has a lowering only for floats; convert its input");
    const Windows windows = windowsOf(call, axes, rule);
    return windows.resample(call.value(0));
  };
  ops[name + "_backward"] = [=](const Call& call) {
    const Windows windows = windowsOf(call, axes, rule);
    return windows.resampleBack(call.real(0));
  };
}

/// Adds an op that gives the largest of its taps and the position of that, and its gradient.
void addLargest(Lowerings& ops, const std::string& name, size_t axes, const TapRule& rule) {
  ops[name] = [=](const Call& call) -> Results {
    const Windows windows = windowsOf(call, axes, rule);
    const auto [values, places] = windows.largest(call.value(0));
    return {values, places};
  };
  ops[name + "_backward"] = [=](const Call& call) {
    const Shape shape = call.shape(1);
    const int first = static_cast<int>(shape.size() - axes);
    // The dimensions of a plane share one index, which has the letter after theirs.
    const Dims outputs = allDims(shape.size());
    Dims inputs = allDims(first);
    inputs.push_back(static_cast<int>(shape.size()));
    const Shape planes =
        replacing(shape, first, {elementCount({shape.begin() + first, shape.end()})}, static_cast<int>(axes));
    const Expr places = call.value(call.at("indices"));
    return lookup({{outputs, outputs}, {inputs}}, inputs.back(), places, call.real(0), planes).reshape(shape);
  };
}

}  // namespace

void addResamplingLowerings(Lowerings& ops) {
  constexpr std::array kLinear = {"upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"};
  for (const size_t axes : {1, 2, 3}) {
    const auto named = [&](std::string_view stem) { return fmt::format("{}{}d", stem, axes); };
    addLinear(ops, named("reflection_pad"), axes, paddingTaps(/*reflects=*/true), /*takesIntegers=*/true);
    addLinear(ops, named("replication_pad"), axes, paddingTaps(/*reflects=*/false), /*takesIntegers=*/true);
    addLinear(ops, named("upsample_nearest"), axes, nearestTaps(0), /*takesIntegers=*/true);
    addLinear(ops, named("_upsample_nearest_exact"), axes, nearestTaps(0.5),
              /*takesIntegers=*/true);
    addLinear(ops, kLinear.at(axes - 1), axes, interpolationTaps(/*isCubic=*/false));
    // PyTorch pools a row as an image that is one element high.
    if (axes == 1) continue;
    addLinear(ops, named("avg_pool"), axes, averageTaps);
    addLinear(ops, named("_adaptive_avg_pool"), axes, adaptiveTaps);
    addLargest(ops, named("max_pool") + "_with_indices", axes, poolTaps);
    addLargest(ops, named("adaptive_max_pool"), axes, adaptiveTaps);
  }
  addLinear(ops, "upsample_bicubic2d", 2, interpolationTaps(/*isCubic=*/true));
}

}  // namespace waferloom::csx
