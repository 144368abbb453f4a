#include "ir/program/pe_directory.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace waferloom::pe {

Directory::Directory(const Program& program)
    : program_(program), area_(program.area()), codeOfNode_(area_.peCount(), kNoCode), firstLanes_(nodeCount() + 1) {
  listCodes();
  listRoutes();
}

void Directory::listCodes() {
  for (int index = 0; index < std::ssize(program_.codes); ++index) {
    const Code& code = program_.codes[index];
    forEachPe(code.pes, [&](const Position& position) {
      if (const int earlier = std::exchange(codeOfNode_[nodeAt(position)], index); earlier != kNoCode)
        fail(Status::InvalidInput, "{}: {} already has the code at {}; a PE runs one code, which may have many tasks",
             program_.places[code.place], nameOf(position), program_.places[program_.codes[earlier].place]);
    });
  }
}

void Directory::listRoutes() {
  for (const Route& route : program_.routes) {
    ends_.emplace_back(route.inputs(), route.outputs());
    forEachPe(route.pes, [&](const Position& position) { ++firstLanes_[nodeAt(position) + 1]; });
  }
  std::partial_sum(firstLanes_.begin(), firstLanes_.end(), firstLanes_.begin());
  routeOfLane_.resize(firstLanes_.back());

  std::vector<int> byColor(program_.routes.size());
  std::iota(byColor.begin(), byColor.end(), 0);
  std::ranges::stable_sort(byColor, {}, [&](int index) { return program_.routes[index].color; });
  std::vector<int64_t> nextLanes = firstLanes_;
  for (const int index : byColor) {
    const Route& route = program_.routes[index];
    forEachPe(route.pes, [&](const Position& position) {
      const int64_t lane = nextLanes[nodeAt(position)]++;
      if (lane > firstLaneOf(nodeAt(position)) && routeOf(lane - 1).color == route.color)
        fail(Status::InvalidInput,
             "{}: colour clash: {} already has a route for colour {}, at {}; give one of them another colour, or make "
             "them steps of one route",
             program_.places[route.place], nameOf(position), route.color, program_.places[routeOf(lane - 1).place]);
      routeOfLane_[lane] = index;
    });
  }
}

std::optional<int64_t> Directory::neighbor(int64_t node, Direction direction) const {
  const Position position = neighborOf(positionOf(node), direction);
  if (!area_.encloses({.origin = position})) return std::nullopt;
  return nodeAt(position);
}

std::optional<int64_t> Directory::lane(int64_t node, int color) const {
  for (const int64_t lane : lanesOf(node))
    if (routeOf(lane).color == color) return lane;
  return std::nullopt;
}

}  // namespace waferloom::pe
