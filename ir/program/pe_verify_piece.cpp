#include <map>
#include <numeric>

#include "ir/program/pe_verify.h"
#include "support/error.h"

namespace waferloom::pe {
namespace {

/// Of neighbouring lines that no set of PEs tells apart, keeps two. Those still meet each other and both sides.
void dropEqualLines(Program& program, int axis) {
  const auto forEachSpan = [&](const auto& visit) {
    for (Route& route : program.routes)
      for (Patch& patch : route.pes) visit(patch[axis]);
    for (Code& code : program.codes)
      for (Patch& patch : code.pes) visit(patch[axis]);
  };
  const int64_t size = program.size[axis];
  std::vector<int64_t> isKept(size + 2);
  const auto keepAround = [&](int64_t edge) {
    if (edge > 0) isKept[edge - 1] = 1;
    isKept[std::max<int64_t>(edge, 0)] = 1;
  };
  for (const int64_t edge : {int64_t{0}, size}) keepAround(edge);
  forEachSpan([&](const Span& span) {
    keepAround(span.begin);
    keepAround(span.last() + 1);
    if (span.step > 1) std::fill(isKept.begin() + std::max<int64_t>(span.begin, 0), isKept.begin() + span.last(), 1);
  });
  std::vector<int64_t> kept(isKept.size());
  std::exclusive_scan(isKept.begin(), isKept.end(), kept.begin(), int64_t{0});
  const auto moved = [&](int64_t position) { return position == kPortRow ? kPortRow : kept[position]; };
  forEachSpan([&](Span& span) { span = {moved(span.begin), moved(span.last()) + 1, span.step}; });
  program.size[axis] = kept[size];
}

/// Wavelets into a router or a core, and out of it.
struct Traffic {
  int64_t in = 0;
  int64_t out = 0;
};
using TrafficByDirection = std::array<Traffic, kDirections.size()>;
using TrafficByColor = std::map<int, Traffic>;

TrafficByDirection trafficOf(const Route& route, const Program& program) {
  TrafficByDirection traffic;
  for (const auto& [from, to, wavelets] : route.steps) {
    if (!wavelets)
      fail(Status::InvalidInput, "{}: a step of colour {} never ends", program.places[route.place], route.color);
    traffic[from].in += *wavelets;
    for (const Direction direction : kDirections) traffic[direction].out += to & bitOf(direction) ? *wavelets : 0;
  }
  return traffic;
}

void addTraffic(TrafficByColor& traffic, const Block& block, int64_t times) {
  for (const Instruction& instruction : block) {
    if (const auto* repeat = std::get_if<Repeat>(&instruction.action))
      addTraffic(traffic, repeat->body, times * repeat->count);
    const auto* vector = std::get_if<Vector>(&instruction.action);
    if (vector == nullptr) continue;
    for (const Operand& source : vector->sources)
      if (const auto* color = std::get_if<Color>(&source)) traffic[color->number].in += times * vector->length;
    if (const auto* color = std::get_if<Color>(&vector->destination))
      traffic[color->number].out += times * vector->length;
  }
}

/// Of a program whose routes meet, and whose tasks each run once.
void verifyCounts(const Program& program, const Directory& directory) {
  std::vector<TrafficByDirection> routers;
  routers.reserve(program.routes.size());
  for (const Route& route : program.routes) routers.push_back(trafficOf(route, program));
  std::vector<TrafficByColor> cores(program.codes.size());
  for (size_t code = 0; code < cores.size(); ++code)
    for (const Task& task : program.codes[code].tasks) addTraffic(cores[code], task.body, 1);
  const auto trafficOfLane = [&](int64_t lane) -> const TrafficByDirection& {
    return routers[&directory.routeOf(lane) - program.routes.data()];
  };

  for (int64_t node = 0; node < directory.nodeCount(); ++node)
    for (const int64_t lane : directory.lanesOf(node))
      for (const Direction direction : kDirections) {
        const Route& route = directory.routeOf(lane);
        const Traffic own = trafficOfLane(lane)[direction];
        if (own.in == 0 && own.out == 0) continue;
        const Traffic other =
            direction == Ramp ? cores[directory.codeOf(node).value()][route.color]
                              : trafficOfLane(directory.lane(directory.neighbor(node, direction).value(), route.color)
                                                  .value())[opposite(direction)];
        if (own.in != other.out || own.out != other.in)
          fail(Status::InvalidInput,
               "{}: on colour {} a router sends {} wavelets to the {} and takes {} from it, but that side takes {} and "
               "sends {}",
               program.places[route.place], route.color, own.out, toString(direction), own.in, other.in, other.out);
      }
}

}  // namespace

void verifyPiece(Program piece, const Wafer& wafer) {
  verifyParts(piece, wafer);
  for (const int axis : kAxes) dropEqualLines(piece, axis);
  const Directory directory(piece);
  verifyRoutes(piece, directory);
  verifyCounts(piece, directory);
}

}  // namespace waferloom::pe
