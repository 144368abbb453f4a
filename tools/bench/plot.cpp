// Cycles against whichever setting a sweep varies most, with a line for each combination of the others.
#include <fmt/format.h>

#include <cmath>
#include <ranges>
#include <set>

#include "support/error.h"
#include "support/text.h"
#include "tools/bench/tables.h"

namespace waferloom::bench {
namespace {

constexpr double kLeft = 112;
constexpr double kRight = 640;
constexpr double kTop = 50;
constexpr double kBottom = 380;
constexpr double kInset = 24;
constexpr double kLegendLeft = kRight + 20;
constexpr double kLegendRow = 20;
/// Okabe and Ito's colours, which stay apart for colour-blind readers.
constexpr std::array kColors = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};

struct Setting {
  std::string title;
  std::string (*label)(const Request&);
  /// Its place on a logarithmic axis; 0 if it has none.
  int64_t (*magnitude)(const Request&);
};

std::vector<Setting> settingsOf(const Request& request) {
  const auto none = [](const Request& /*request*/) { return int64_t{0}; };
  const auto elements = [](const Request& point) {
    return point.words.value_or(elementCount(point.shape.value_or(Shape())));
  };
  const auto zeros = [](const Request& point) { return fmt::format("{:g}% zero", 100 * point.sparsity.value_or(0)); };
  return {{request.words ? "words" : "shape", describeSize, elements},
          {"grid", [](const Request& point) { return toString(point.grid); },
           [](const Request& point) { return point.grid[kX] * point.grid[kY]; }},
          {"weights", zeros, none},
          {"algorithm", [](const Request& point) { return point.algorithm; }, none}};
}

class Plot {
 public:
  explicit Plot(const Sweep& sweep) : sweep_(sweep) {
    for (const Point& point : sweep.points)
      if (point.result) points_.push_back(&point);
    if (points_.empty()) fail(Status::RunFailed, "nothing ran, so there is nothing to plot");
    chooseAxis();
    placeTicks();
    double lowest = std::numeric_limits<double>::max();
    double highest = 1;
    for (const Point* point : points_)
      for (const double cycles : {static_cast<double>(point->result->cycles), estimateOf(*point)}) {
        lowest = std::min(lowest, std::max(1.0, cycles));
        highest = std::max(highest, cycles);
      }
    decades_ = {static_cast<int64_t>(std::log10(lowest)), static_cast<int64_t>(std::log10(highest)) + 1};
  }

  std::string draw() && {
    std::vector<std::pair<std::string, std::vector<const Point*>>> series;
    for (const Point* point : points_) {
      const std::string name = seriesOf(*point);
      auto known = std::ranges::find(series, name, &decltype(series)::value_type::first);
      (known != series.end() ? *known : series.emplace_back(name, 0)).second.push_back(point);
    }
    drawAxes();
    size_t longestName = 12;
    for (size_t index = 0; index < series.size(); ++index) {
      drawSeries(series[index].first, series[index].second, index);
      longestName = std::max(longestName, series[index].first.size());
    }
    const double lastRow = kTop + kLegendRow * static_cast<double>(series.size() + 1);
    drawEstimate(kLegendLeft + 12, lastRow, "#555555");
    drawText(kLegendLeft + 30, lastRow + 4, "start", "cost model");
    const double width = kLegendLeft + 50 + 7.5 * static_cast<double>(longestName);
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="sans-serif" font-size="13">{2}<rect width="{0}" height="{1}" fill="white"/>{2}{3}</svg>{2})",
        width, std::max(kBottom + 60, lastRow + kLegendRow), '\n', body_);
  }

 private:
  static constexpr std::string_view kSolid = R"(stroke-width="2")";

  static double estimateOf(const Point& point) {
    return point.result->estimatedCycles.value_or(static_cast<double>(point.result->cycles));
  }

  size_t valueCount(const std::function<std::string(const Request&)>& label) const {
    std::set<std::string> values;
    for (const Point* point : points_) values.insert(label(point->request));
    return values.size();
  }

  void chooseAxis() {
    others_ = settingsOf(points_.front()->request);
    // A default shape follows its grid, and is no setting of its own.
    const auto both = [](const Request& request) { return toString(request.grid) + " " + describeSize(request); };
    if (const size_t grids = valueCount(others_[1].label); grids > 1 && valueCount(both) == grids)
      others_.erase(others_.begin());
    // Algorithms are what is compared, so they are the axis only if nothing else varies.
    auto axis = std::max_element(others_.begin(), others_.end() - 1, [&](const Setting& first, const Setting& second) {
      return valueCount(first.label) < valueCount(second.label);
    });
    if (valueCount(axis->label) == 1) axis = others_.end() - 1;
    axis_ = *axis;
    others_.erase(axis);
    std::erase_if(others_, [&](const Setting& setting) { return valueCount(setting.label) == 1; });
  }

  /// Logarithmic if that keeps the values apart, and else evenly spaced.
  void placeTicks() {
    std::set<int64_t> magnitudes;
    for (const Point* point : points_) magnitudes.insert(axis_.magnitude(point->request));
    const size_t count = valueCount(axis_.label);
    isLogarithmic_ = count > 1 && magnitudes.size() == count;
    for (const Point* point : points_) {
      const double place =
          isLogarithmic_ ? std::log(axis_.magnitude(point->request)) : static_cast<double>(ticks_.size());
      ticks_.try_emplace(axis_.label(point->request), place);
    }
    const auto [first, last] = std::ranges::minmax(std::views::values(ticks_));
    for (auto& [label, x] : ticks_)
      x = std::lerp(kLeft + kInset, kRight - kInset, count > 1 ? (x - first) / (last - first) : 0.5);
  }

  std::string seriesOf(const Point& point) const {
    std::string name;
    for (const Setting& setting : others_)
      name += (name.empty() ? "" : ", ") + setting.label(point.request) + (setting.title == "words" ? " words" : "");
    return name.empty() ? point.request.kernel : name;
  }

  double xOf(const Point* point) const { return ticks_.at(axis_.label(point->request)); }
  double yOf(double cycles) const {
    const double decades = std::log10(std::max(1.0, cycles)) - static_cast<double>(decades_.begin);
    return std::lerp(kBottom, kTop, decades / static_cast<double>(decades_.size()));
  }

  void drawText(double x, double y, std::string_view anchor, std::string_view text, std::string_view style = "") {
    body_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" {}>{}</text>{})", x, y, anchor, style,
                         escapedMarkup(text), '\n');
  }
  void drawLine(const std::vector<std::pair<double, double>>& corners, std::string_view color,
                std::string_view style = "") {
    body_ += fmt::format(R"(<polyline fill="none" stroke="{}" {} points=")", color, style);
    for (const auto& [x, y] : corners) body_ += fmt::format("{:.1f},{:.1f} ", x, y);
    body_ += "\"/>\n";
  }

  void drawAxes() {
    const Request& request = points_.front()->request;
    std::string title = request.kernel + " on " + sweep_.wafer;
    for (const Setting& setting : settingsOf(request))
      if (valueCount(setting.label) == 1 && setting.magnitude(request) > 1)
        title += fmt::format(", {} {}", setting.title, setting.label(request));
    drawText(kLeft, kTop - 22, "start", title, R"(font-size="16")");
    for (int64_t decade = decades_.begin; decade <= decades_.end; ++decade)
      for (const int multiple : {1, 2, 5}) {
        if (multiple > 1 && (decade == decades_.end || decades_.size() > 3)) continue;
        const double cycles = multiple * std::pow(10, decade);
        drawLine({{kLeft, yOf(cycles)}, {kRight, yOf(cycles)}}, "#dddddd");
        drawText(kLeft - 6, yOf(cycles) + 4, "end", withCommas(std::llround(cycles)));
      }
    for (const auto& [label, x] : ticks_) {
      drawLine({{x, kBottom}, {x, kBottom + 5}}, "black");
      drawText(x, kBottom + 20, "middle", label);
    }
    drawLine({{kLeft, kTop}, {kLeft, kBottom}, {kRight, kBottom}}, "black");
    drawText((kLeft + kRight) / 2, kBottom + 44, "middle", axis_.title + (isLogarithmic_ ? " (log scale)" : ""));
    drawText(-(kTop + kBottom) / 2, 14, "middle",
             sweep_.engine == EngineKind::Cycle ? "simulated cycles (log scale)" : "estimated cycles (log scale)",
             R"svg(transform="rotate(-90)")svg");
  }

  /// A frame, so that a count that it agrees with shows inside it.
  void drawEstimate(double x, double y, std::string_view color) {
    body_ += fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="12" height="12" fill="none" stroke="{}"/>{})", x - 6,
                         y - 6, color, '\n');
  }

  void drawSeries(const std::string& name, std::vector<const Point*> points, size_t index) {
    const std::string_view color = kColors[index % kColors.size()];
    std::ranges::sort(points, {}, [&](const Point* point) { return xOf(point); });
    std::vector<std::pair<double, double>> counted;
    for (const Point* point : points) {
      const auto [x, y] = counted.emplace_back(xOf(point), yOf(static_cast<double>(point->result->cycles)));
      if (point->result->estimatedCycles) drawEstimate(x, yOf(estimateOf(*point)), color);
      body_ += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5" fill="{}"/>{})", x, y, color, '\n');
    }
    drawLine(counted, color, kSolid);
    const double row = kTop + kLegendRow * static_cast<double>(index);
    drawLine({{kLegendLeft, row}, {kLegendLeft + 24, row}}, color, kSolid);
    drawText(kLegendLeft + 30, row + 4, "start", name);
  }

  const Sweep& sweep_;
  std::vector<const Point*> points_;
  Setting axis_;
  std::vector<Setting> others_;
  bool isLogarithmic_ = false;
  std::map<std::string, double> ticks_;
  Interval decades_;
  std::string body_;
};

}  // namespace

std::string toSvg(const Sweep& sweep) { return Plot(sweep).draw(); }

}  // namespace waferloom::bench
