#include "ir/program/pe_verify.h"
#include "support/error.h"

namespace waferloom::pe {
namespace {

class RouteChecker {
 public:
  RouteChecker(const Program& program, const Directory& directory)
      : program_(program),
        directory_(directory),
        queues_(program.codes.begin(), program.codes.end()),
        tracedFrom_(directory.firstLaneOf(directory.nodeCount()), kUntraced) {}

  void check() {
    // Outputs come first: a fault shows at both ends of a link, and is best told from where the wavelets are.
    for (int64_t node = 0; node < directory_.nodeCount(); ++node) {
      checkCode(node);
      for (const int64_t lane : directory_.lanesOf(node)) checkOutputs(node, lane);
    }
    for (int64_t node = 0; node < directory_.nodeCount(); ++node)
      for (const int64_t lane : directory_.lanesOf(node)) checkInputs(node, lane);
    for (int64_t node = 0; node < directory_.nodeCount(); ++node)
      for (const int64_t lane : directory_.lanesOf(node))
        if (directory_.routeOf(lane).steps.size() > 1) checkNoEndlessCircle(node, lane);
  }

 private:
  static constexpr int64_t kUntraced = -1;

  [[noreturn]] void refuse(int place, const std::string& message) const {
    fail(Status::InvalidInput, "{}: {}", program_.places[place], message);
  }
  std::string name(int64_t node) const { return nameOf(directory_.positionOf(node)); }

  void checkCode(int64_t node) const {
    const std::optional<int> code = directory_.codeOf(node);
    if (!code) return;
    for (const auto& [color, place] : queues_[*code].outputs)
      if (const auto lane = directory_.lane(node, color); !lane || !(directory_.inputsOf(*lane) & bitOf(Ramp)))
        refuse(place, fmt::format("missing route: {} sends on colour {}, but its router does not take that colour from "
                                  "the ramp; add a route such as `ramp -> east`",
                                  name(node), color));
    for (const auto& [color, place] : queues_[*code].inputs)
      if (const auto lane = directory_.lane(node, color); !lane || !(directory_.outputsOf(*lane) & bitOf(Ramp)))
        refuse(place,
               fmt::format("missing route: {} receives on colour {}, but its router does not hand that colour to "
                           "the ramp; add a route such as `west -> ramp`",
                           name(node), color));
  }

  int64_t requireNeighbor(int64_t node, const Route& route, Direction direction) const {
    const std::optional<int64_t> neighbor = directory_.neighbor(node, direction);
    if (!neighbor)
      refuse(route.place, fmt::format("the route of colour {} at {} uses the link to the {}, where the program ends",
                                      route.color, name(node), toString(direction)));
    return *neighbor;
  }

  void checkOutputs(int64_t node, int64_t lane) const {
    const Route& route = directory_.routeOf(lane);
    const std::optional<int> code = directory_.codeOf(node);
    if ((directory_.outputsOf(lane) & bitOf(Ramp)) &&
        (!code || !QueueUse::includes(queues_[*code].inputs, route.color)))
      refuse(route.place, fmt::format("colour {} goes down the ramp at {}, but no instruction there receives it",
                                      route.color, name(node)));
    for (const Direction direction : {West, East, North, South}) {
      if (!(directory_.outputsOf(lane) & bitOf(direction))) continue;
      const int64_t next = requireNeighbor(node, route, direction);
      const std::optional<int64_t> onward = directory_.lane(next, route.color);
      if (onward && (directory_.inputsOf(*onward) & bitOf(opposite(direction)))) continue;
      const std::string sent = fmt::format("{} sends colour {} {}", name(node), route.color, toString(direction));
      if (!onward)
        refuse(route.place, fmt::format("missing route: {}, but {} has no route for it; add one from the {}", sent,
                                        name(next), toString(opposite(direction))));
      refuse(
          route.place,
          fmt::format("colour clash: {}, but at {} that colour comes from the {} ({}); give one of them another colour",
                      sent, name(next), describeDirections(directory_.inputsOf(*onward)),
                      program_.places[directory_.routeOf(*onward).place]));
    }
  }

  void checkInputs(int64_t node, int64_t lane) const {
    const Route& route = directory_.routeOf(lane);
    const std::optional<int> code = directory_.codeOf(node);
    if ((directory_.inputsOf(lane) & bitOf(Ramp)) &&
        (!code || !QueueUse::includes(queues_[*code].outputs, route.color)))
      refuse(route.place, fmt::format("colour {} is taken from the ramp at {}, but no instruction there sends it",
                                      route.color, name(node)));
    for (const Direction direction : {West, East, North, South}) {
      if (!(directory_.inputsOf(lane) & bitOf(direction))) continue;
      const int64_t previous = requireNeighbor(node, route, direction);
      const std::optional<int64_t> feeding = directory_.lane(previous, route.color);
      if (!feeding || !(directory_.outputsOf(*feeding) & bitOf(opposite(direction))))
        refuse(route.place,
               fmt::format("missing route: {} takes colour {} from the {}, but {} does not send it {}", name(node),
                           route.color, toString(direction), name(previous), toString(opposite(direction))));
    }
  }

  /// An earlier step could let a wavelet into a circle of steps that never end. Follows those back to their source.
  void checkNoEndlessCircle(int64_t node, int64_t start) {
    for (int64_t lane = start; tracedFrom_[lane] == kUntraced;) {
      tracedFrom_[lane] = start;
      const Route& route = directory_.routeOf(lane);
      const RouteStep& step = route.steps.back();
      if (step.wavelets || step.from == Ramp) return;
      node = directory_.neighbor(node, step.from).value();
      lane = directory_.lane(node, route.color).value();
      if (!(directory_.routeOf(lane).steps.back().to & bitOf(opposite(step.from)))) return;
      if (tracedFrom_[lane] == start)
        refuse(route.place, fmt::format("colour {} would circle through {} for ever; end one of its steps with `for N`",
                                        route.color, name(node)));
    }
  }

  const Program& program_;
  const Directory& directory_;
  std::vector<QueueUse> queues_;
  std::vector<int64_t> tracedFrom_;
};

}  // namespace

void verifyRoutes(const Program& program, const Directory& directory) { RouteChecker(program, directory).check(); }

}  // namespace waferloom::pe
