#include "runtime/report/routes.h"

#include <cmath>

namespace waferloom {
namespace {

/// The highest value of a stored profile.
constexpr double kProfileSteps = 1000;

}  // namespace

RouteTable::RouteTable(const Program& program, const Wafer& wafer)
    : program_(program), wafer_(wafer), reduces_(program) {
  const Rectangle footprint = program.footprint().value_or(Rectangle());
  area_ = {footprint.end(kX), footprint.end(kY)};
  if (pe::hasEnoughColors(wafer)) lanes_.emplace(program, wafer);
}

std::set<int> RouteTable::colorsOf(const Movement& movement) const {
  std::set<int> colors;
  if (lanes_)
    for (const pe::ExchangeOptions& lane : lanes_->choicesFor(movement))
      colors.insert(lane.colors.begin(), lane.colors.end());
  return colors;
}

std::pair<int, double> RouteTable::numberOf(const pe::Profile& profile) {
  const double step = std::ranges::max(profile) / kProfileSteps;
  std::vector<int> steps;
  steps.reserve(profile.size());
  for (const double value : profile)
    steps.push_back(value > 0 ? std::max(1, static_cast<int>(std::lround(value / step))) : 0);
  const auto [known, isNew] = profileNumbers_.try_emplace(steps, profiles_.size());
  if (isNew) profiles_.emplace_back(steps);
  return {known->second, step};
}

int RouteTable::numberOf(const Listed& listed) {
  const Movement& movement = *listed.movement();
  const auto wholeType = [&](BufferId id) { return program_.buffers[program_.wholeOf(id)].type; };
  const Shape& shape = program_.buffers[movement.source].type.shape;
  const std::optional<ReduceAlgorithm> algorithm = reduces_.of(movement, listed.loop).algorithm;
  const std::set<int> colors = colorsOf(movement);
  const auto [known, isNew] = routeNumbers_.try_emplace(
      {wholeType(movement.source), wholeType(movement.destination),
       movement.slice ? movement.slice->extentsIn(shape, 0) : shape, algorithm, colors, movement.columnsFirst},
      routes_.size());
  if (!isNew) return known->second;

  Json& flows = routes_.emplace_back(Json::array());
  for (const pe::Flow& flow : pe::flowsOf(program_, movement, area_, wafer_, algorithm)) {
    const auto [along, alongStep] = numberOf(flow.along);
    const auto [across, acrossStep] = numberOf(flow.across);
    flows.push_back({{"direction", toString(flow.direction)},
                     {"reduces", flow.reduces},
                     {"colors", flow.reduces && lanes_ ? Json(pe::Lanes::kCollectiveColors) : Json(colors)},
                     {"along", along},
                     {"across", across},
                     {"scale", alongStep * acrossStep}});
  }
  return known->second;
}

}  // namespace waferloom
