// Three panels: where on the wafer the rectangle lies, a heat map of it, and how its costliest modules split it.
// For a pipeline the third has the stages' times instead.
#include <fmt/ranges.h>

#include <cmath>
#include <span>

#include "runtime/report/views/exports.h"
#include "runtime/report/views/floor_plan.h"
#include "runtime/report/views/reading.h"
#include "runtime/report/views/stage_table.h"
#include "support/text.h"

namespace waferloom {
namespace {

constexpr double kMargin = 24;
constexpr double kPanelTop = 96;
constexpr double kPanelHeight = 400;
constexpr double kWaferWidth = 130;
constexpr double kHeatLeft = 200;
constexpr double kHeatWidth = 340;
constexpr double kModulesLeft = 580;
constexpr double kBarWidth = 250;
constexpr double kFigureWidth = 1100;
constexpr double kFigureHeight = 566;
constexpr size_t kModulesShown = 7;
constexpr GridSize kMostCells = {64, 96};
constexpr int64_t kShades = 50;
constexpr const char* kInk = "#1c2330";
constexpr const char* kFaintInk = "#5b6577";
constexpr const char* kIdle = "#e9ecf1";
constexpr const char* kAccent = "#0072b2";

struct Cause {
  const char* key;
  const char* name;
  const char* color;
};
constexpr std::array kCauses = {Cause{"compute_cycles", "compute", kAccent},
                                Cause{"collective_cycles", "collectives", "#e69f00"},
                                Cause{"stream_cycles", "waits for streams", "#c75300"}};

/// Viridis, which keeps its order in grey and for colour-blind readers.
std::string heatColor(double share) {
  constexpr std::array<std::array<double, 3>, 5> kStops = {
      {{68, 1, 84}, {59, 82, 139}, {33, 145, 140}, {94, 201, 98}, {253, 231, 37}}};
  const double shade = share > 0 ? std::round(std::min(share, 1.0) * kShades) / kShades : 0;
  const double position = shade * (kStops.size() - 1);
  const size_t low = std::min(static_cast<size_t>(position), kStops.size() - 2);
  std::string color = "#";
  for (size_t channel = 0; channel < 3; ++channel)
    color += fmt::format("{:02x}", std::lround(std::lerp(kStops[low][channel], kStops[low + 1][channel],
                                                         position - static_cast<double>(low))));
  return color;
}

struct Frame {
  double left;
  double top;
  double width;
  double height;

  /// The largest part, from its corner, in which PEs are square.
  Frame fitting(const GridSize& size) const {
    const auto columns = static_cast<double>(std::max<int64_t>(1, size[kX]));
    const auto rows = static_cast<double>(std::max<int64_t>(1, size[kY]));
    const double scale = std::min(width / columns, height / rows);
    return {left, top, scale * columns, scale * rows};
  }
  /// The cells of `part`, if the frame has `whole`.
  Frame of(const Rectangle& part, const GridSize& whole) const {
    const auto share = [&](int64_t count, int axis) {
      return static_cast<double>(count) / static_cast<double>(whole[axis]);
    };
    return {left + width * share(part.origin[kX], kX), top + height * share(part.origin[kY], kY),
            width * share(part.size[kX], kX), height * share(part.size[kY], kY)};
  }
};

class FloorPlanFigure {
 public:
  explicit FloorPlanFigure(const Json& report) : report_(report), plan_(report, kMostCells) {}

  std::string draw(const std::string& graph) && {
    svg_ = fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}" )"
                       R"(font-family="Inter, Helvetica, Arial, sans-serif" font-size="12">{2})",
                       kFigureWidth, kFigureHeight, '\n');
    box({0, 0, kFigureWidth, kFigureHeight}, "#fff");
    text(kMargin, 34, fmt::format("Floor plan of '{}' on {}", graph, report_.at("wafer").at("name").get<std::string>()),
         kInk, R"(font-size="18" font-weight="600")");
    text(kMargin, 54, subtitle(), kFaintInk);
    drawWafer();
    drawHeat();
    hasStages(report_) ? drawStageTimes() : drawModules();
    return svg_ + "</svg>\n";
  }

 private:
  void box(const Frame& frame, std::string_view fill, std::string_view more = R"(shape-rendering="crispEdges")") {
    svg_ += fmt::format(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}" {}/>{})", frame.left,
                        frame.top, frame.width, frame.height, fill, more, '\n');
  }
  void outline(const Frame& frame) { box(frame, "none", fmt::format(R"(stroke="{}")", kFaintInk)); }
  void text(double x, double y, std::string_view words, std::string_view color, std::string_view more = "") {
    svg_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" fill="{}" {}>{}</text>{})", x, y, color, more,
                        escapedMarkup(words), '\n');
  }
  void heading(double x, std::string_view words) { text(x, kPanelTop - 10, words, kInk, R"(font-weight="600")"); }

  std::string subtitle() const {
    const Json& sram = report_.at("sram");
    const std::string memory =
        fmt::format("micro-batch {}, {} of {} bytes of SRAM per PE", report_.at("micro_batch_size").get<int64_t>(),
                    withCommas(sram.at("peak_bytes_per_pe")), withCommas(sram.at("limit_bytes_per_pe")));
    if (!hasTimes(report_)) return "Does not fit: " + memory;
    const Json& estimate = report_.at("estimate");
    return fmt::format("{} samples/s (estimated, simulated time), bound by {}; {}",
                       formatRate(estimate.at("samples_per_second")), describeBound(estimate), memory);
  }

  void drawWafer() {
    constexpr double kSmallestMark = 3;
    heading(kMargin, fmt::format("Wafer, {} PEs", toString(plan_.wafer)));
    const Frame wafer = Frame{kMargin, kPanelTop, kWaferWidth, kPanelHeight}.fitting(plan_.wafer);
    Frame used = wafer.of(plan_.rectangle, plan_.wafer);
    used.width = std::max(used.width, kSmallestMark);
    used.height = std::max(used.height, kSmallestMark);
    box(wafer, kIdle);
    box(used, kAccent);
    outline(wafer);
    const double share =
        static_cast<double>(plan_.rectangle.peCount()) / static_cast<double>(plan_.wafer[kX] * plan_.wafer[kY]);
    box({kMargin, wafer.top + wafer.height + 11, 10, 10}, kAccent);
    text(kMargin + 16, wafer.top + wafer.height + 20,
         formatShare(share) + (hasStages(report_) ? " spanned" : " in use"), kFaintInk);
  }

  void drawHeat() {
    heading(kHeatLeft, fmt::format("Rectangle, {} PEs", toString(plan_.rectangle.size)));
    const Frame heat = Frame{kHeatLeft, kPanelTop, kHeatWidth, kPanelHeight}.fitting(plan_.rectangle.size);
    const double highest = plan_.shares.empty() ? 1 : std::max(1.0, std::ranges::max(plan_.shares));
    for (int64_t row = 0; row < plan_.cells[kY]; ++row)
      for (int64_t column = 0, first = 0; column < plan_.cells[kX]; ++column) {
        const std::string color = heatColor(plan_.at(column, row) / highest);
        if (column + 1 < plan_.cells[kX] && heatColor(plan_.at(column + 1, row) / highest) == color) continue;
        box(heat.of({{first, row}, {column + 1 - first, 1}}, plan_.cells), color);
        first = column + 1;
      }
    outline(heat);
    if (hasStages(report_)) outlineStages(heat);

    const Frame legend = {kHeatLeft, heat.top + heat.height + 12, std::max(heat.width, 240.0), 10};
    for (int64_t step = 0; step < kShades; ++step)
      box(legend.of({{step, 0}}, {kShades, 1}), heatColor((static_cast<double>(step) + 0.5) / kShades));
    text(legend.left, legend.top + 24, "0%", kFaintInk);
    text(legend.left + legend.width / 2, legend.top + 24, plan_.meaning, kFaintInk, R"(text-anchor="middle")");
    text(legend.left + legend.width, legend.top + 24, formatShare(highest), kFaintInk, R"(text-anchor="end")");
    if (plan_.shares.empty()) return;
    const auto [lowest, fullest] = std::ranges::minmax(plan_.shares);
    text(legend.left + legend.width / 2, legend.top + 42,
         fmt::format("from {} to {} across the map", formatShare(lowest), formatShare(fullest)), kFaintInk,
         R"(text-anchor="middle")");
  }

  void outlineStages(const Frame& heat) {
    constexpr double kRoomForANumber = 14;
    for (int number = 0; const Json& stage : report_.at("pipeline").at("stages")) {
      Rectangle rectangle = rectangleOf(stage);
      for (const int axis : kAxes) rectangle.origin[axis] -= plan_.rectangle.origin[axis];
      const Frame frame = heat.of(rectangle, plan_.rectangle.size);
      box(frame, "none", R"(stroke="#fff")");
      if (std::min(frame.width, frame.height) > kRoomForANumber)
        text(frame.left + frame.width / 2, frame.top + frame.height / 2 + 4, fmt::to_string(number), "#fff",
             R"(text-anchor="middle" stroke="#1c2330" stroke-width="2" paint-order="stroke")");
      ++number;
    }
  }

  void drawStageTimes() {
    constexpr double kBarsLeft = kModulesLeft + 20;
    constexpr double kLongestBar = 130;
    constexpr double kRoomForAName = 11;
    constexpr size_t kNameLetters = 62;
    const Json& stages = report_.at("pipeline").at("stages");
    const Json& bottleneck = stages.at(report_.at("pipeline").at("bottleneck").get<size_t>());
    const double rowHeight = std::min(24.0, kPanelHeight / static_cast<double>(stages.size()));
    const std::array parts = {Cause{"compute_samples_per_second", "compute", kAccent},
                              Cause{"transmission_samples_per_second", "transmission", "#e69f00"}};
    heading(kModulesLeft, "Each stage's time for a micro-batch");
    double top = kPanelTop;
    for (int number = 0; const Json& stage : stages) {
      for (double left = kBarsLeft; const auto& [key, name, color] : parts) {
        if (stage.at(key).is_null()) continue;
        const double share = bottleneck.at("samples_per_second").get<double>() / stage.at(key).get<double>();
        const double width = kLongestBar * std::clamp(share, 0.0, 1.0);
        box({std::exchange(left, left + width), top, width, rowHeight * 0.8}, color);
      }
      const std::string style = fmt::format(R"(font-size="10" font-weight="{}")", &stage == &bottleneck ? 700 : 400);
      if (const double baseline = top + rowHeight * 0.4 + 4; rowHeight >= kRoomForAName || number % 5 == 0) {
        text(kBarsLeft - 4, baseline, fmt::to_string(number), kInk, style + R"( text-anchor="end")");
        text(kBarsLeft + kLongestBar + 8, baseline, nameOfStage(stage, kNameLetters), kInk, style);
      }
      top += rowHeight;
      ++number;
    }
    for (double left = kModulesLeft; const auto& [key, name, color] : parts) {
      box({left, top + 7, 10, 10}, color);
      text(std::exchange(left, left + 130) + 16, top + 16, name, kFaintInk);
    }
    constexpr const char* kSmall = R"(font-size="11")";
    text(kModulesLeft, top + 36, describeStages(report_), kFaintInk, kSmall);
    text(kModulesLeft, top + 54,
         fmt::format("The bottleneck, stage {}, has {} samples/s. Only roughly checked against hardware.",
                     report_.at("pipeline").at("bottleneck").get<size_t>(),
                     formatRate(bottleneck.at("samples_per_second"))),
         kFaintInk, kSmall);
  }

  /// Stripes stand for the runs of the leading dimension along each axis.
  void drawSplit(const Frame& frame, const Json& layout) {
    constexpr int64_t kMostStripes = 16;
    box(frame, "#cfe3f2");
    for (const int axis : kAxes) {
      const Json& along = layout.at(axis == kX ? "x" : "y");
      if (along.at("extents").empty()) continue;
      GridSize stripes = {1, 1};
      stripes[axis] =
          std::min({kMostStripes, along.at("extents").at(0).get<int64_t>(), along.at("pes").get<int64_t>()});
      for (Rectangle stripe; stripe.origin[axis] < stripes[axis]; stripe.origin[axis] += 2)
        box(frame.of(stripe, stripes), kAccent, R"(opacity="0.45")");
    }
    outline(frame);
  }

  /// `most` fills the bar.
  void drawCost(double left, double top, const Json& module, const Json& most) {
    std::string figure = withCommas(module.at("peak_bytes_per_pe")) + " bytes per PE";
    const auto draw = [&](const char* key, const char* whole, const char* color) {
      const double width =
          kBarWidth * std::clamp(module.at(key).get<double>() / std::max(1.0, most.at(whole).get<double>()), 0.0, 1.0);
      box({std::exchange(left, left + width), top, width, 10}, color);
    };
    if (hasTimes(report_)) {
      for (const auto& [key, name, color] : kCauses) draw(key, "exposed_cycles", color);
      figure = formatSeconds(module.at("step_seconds")) + " a step";
    } else {
      draw("peak_bytes_per_pe", "peak_bytes_per_pe", kAccent);
    }
    text(left + 6, top + 9, figure, kInk);
  }

  void drawModules() {
    constexpr double kRowHeight = 58;
    constexpr double kTextLeft = kModulesLeft + 58;
    constexpr size_t kNameLetters = 66;
    heading(kModulesLeft, hasTimes(report_)
                              ? "Costliest modules, and how each splits its main kernel"
                              : "Modules that hold most at the peak, and how each splits its main kernel");
    double top = kPanelTop;
    std::vector<const Json*> shown;
    for (const Json* module : costliestModules(report_)) {
      const Json* kernel = mainKernelOf(report_, *module);
      if (kernel == nullptr || !kernel->contains("layout") || shown.size() == kModulesShown) continue;
      shown.push_back(module);
      const Json& layout = report_.at("layouts").at(kernel->at("layout").get<size_t>());
      const auto dealt = [&](const char* axis) {
        const Shape extents = layout.at(axis).at("extents");
        return extents.empty() ? "nothing" : fmt::to_string(fmt::join(extents, "x"));
      };
      drawSplit({kModulesLeft, top, 46, 46}, layout);
      text(kTextLeft, top + 10, shortened(module->at("name"), kNameLetters), kInk);
      drawCost(kTextLeft, top + 18, *module, *shown.front());
      text(kTextLeft, top + 44,
           fmt::format("{} on {} PEs: {} along x, {} along y", kernel->at("kind").get<std::string>(),
                       withCommas(kernel->at("pes")), dealt("x"), dealt("y")),
           kFaintInk);
      top += kRowHeight;
    }
    for (double left = kModulesLeft;
         const auto& [key, name, color] : std::span(kCauses).first(hasTimes(report_) ? kCauses.size() : 0)) {
      box({left, top + 3, 10, 10}, color);
      text(std::exchange(left, left + 130) + 16, top + 12, name, kFaintInk);
    }
    text(kModulesLeft, top + 32, "Stripes: the leading dimension along x and along y, in at most 16 runs.", kFaintInk);
  }

  const Json& report_;
  FloorPlan plan_;
  std::string svg_;
};

}  // namespace

std::string toSvg(const Json& report, const std::string& graph) { return FloorPlanFigure(report).draw(graph); }

}  // namespace waferloom
