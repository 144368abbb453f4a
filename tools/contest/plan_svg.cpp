#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"
#include "tools/contest/score.h"

namespace waferloom::contest {
namespace {

constexpr double kPlanSide = 720;
constexpr double kPlanMargin = 20;
constexpr double kPlanTop = 64;
constexpr double kLabelSize = 10;
constexpr std::array kFillByKind = {"#9ecae1", "#a1d99b", "#fdd0a2"};

std::string rectangleOf(const placer::Spot& spot, const Node& node, double scale) {
  const double width = spot.width() * scale;
  const double height = spot.height() * scale;
  std::string svg =
      fmt::format(R"(<g transform="translate({:.1f} {:.1f}) "><title>k{}: {}, {}x{}, time {}</title>)"
                  R"(<rect width="{:.1f}" height="{:.1f}" fill="{}" stroke="#1c2330" stroke-width="0.5"/>)",
                  spot.x * scale, spot.y * scale, node.number, node.sizes.kindName(), spot.width(), spot.height(),
                  spot.variant.time, width, height, kFillByKind.at(static_cast<size_t>(node.sizes.kind)));
  if (std::min(width, height) > kLabelSize && std::max(width, height) > 3 * kLabelSize)
    svg += fmt::format(R"(<text {}>k{}</text>)",
                       width > height ? R"(x="3" y="9")" : R"svg(x="3" y="-2" transform="rotate(90)")svg", node.number);
  return svg + "</g>\n";
}

}  // namespace

std::string toSvg(const KernelGraph& graph, const Score& score, std::string_view title) {
  const placer::Problem& problem = graph.problem;
  const double scale = kPlanSide / std::max(problem.width, problem.height);
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1:.0f}" font-family="sans-serif" font-size="{2}">)"
      "\n"
      R"(<rect width="100%" height="100%" fill="white"/><text x="{3}" y="26" font-size="16">{4}: score {5}</text>)"
      R"(<text x="{3}" y="48" font-size="12">time {6}, wire length {7}, {8} adapters</text>)"
      "\n",
      kPlanSide + 2 * kPlanMargin, problem.height * scale + kPlanTop + kPlanMargin, kLabelSize, kPlanMargin,
      escapedMarkup(title), score.total, score.figures.time, score.figures.wireLength, score.figures.adapters);
  for (size_t kind = 0; kind < kNodeKinds.size(); ++kind)
    svg += fmt::format(
        R"(<rect x="{0}" y="38" width="12" height="12" fill="{1}"/><text x="{0}" dx="16" y="48">{2}</text>)",
        kPlanSide - 170 + 65 * static_cast<double>(kind), kFillByKind.at(kind), kNodeKinds.at(kind));

  svg += fmt::format(R"svg(<g transform="translate({} {})"><rect width="{:.1f}" height="{:.1f}" fill="#e9ecf1"/>)svg"
                     "\n",
                     kPlanMargin, kPlanTop, problem.width * scale, problem.height * scale);
  for (size_t i = 0; i < score.plan.size(); ++i) svg += rectangleOf(score.plan[i], graph.nodes[i], scale);
  const auto centreOf = [&](int kernel) {
    const placer::Spot& spot = score.plan[kernel];
    return fmt::format("{:.1f} {:.1f}", (spot.x + spot.width() / 2.0) * scale, (spot.y + spot.height() / 2.0) * scale);
  };
  // A stroke of no length, with round ends, is a dot.
  for (const placer::Wire& wire : problem.wires)
    svg += fmt::format(R"(<g stroke="#b2182b" stroke-linecap="round"><path d="M{0}L{1}"/>)"
                       R"(<path d="M{0}h0M{1}h0" stroke-width="4"/></g>)"
                       "\n",
                       centreOf(wire.from), centreOf(wire.to));
  return svg + "</g></svg>\n";
}

}  // namespace waferloom::contest
