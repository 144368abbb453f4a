#include "runtime/report/counted_cycles.h"

#include "runtime/report/timeline.h"

namespace waferloom {
namespace {

/// On the average PE.
struct Counted {
  double cycles = 0;
  double stallCycles = 0;

  void addTo(Json& row) const {
    row["simulated_cycles"] = row.value("simulated_cycles", 0.0) + cycles;
    row["stall_cycles"] = row.value("stall_cycles", 0.0) + stallCycles;
  }
};

Json describeNodes(const CycleCounters& counters) {
  Json nodes = {{"busy_cycles", Json::array()}, {"stall_cycles", Json::array()}};
  for (const CycleCounters::Node& node : counters.nodes) {
    nodes["busy_cycles"].push_back(node.computeCycles);
    nodes["stall_cycles"].push_back(node.waitingCycles);
  }
  for (const pe::Direction direction : {pe::West, pe::East, pe::North, pe::South}) {
    Json& wavelets = nodes["wavelets"][toString(direction)];
    for (const CycleCounters::Node& node : counters.nodes) wavelets.push_back(node.links[direction].wavelets);
  }
  return nodes;
}

}  // namespace

void addCountedCycles(Json& report, const Program& program, const CycleCounters& counters) {
  // The engine is one wafer that takes all the micro-batches, so its counts are not those of one among several.
  if (report.at("num_csx") != 1) return;
  double cycle = 0;
  int64_t firstPosition = 0;
  for (Json& row : report.at("programs")) {
    if (row.at("name") == program.name) {
      row["simulated_cycles"] = counters.cycles;
      firstPosition = row.at("first_position");
      break;
    }
    cycle += row.value("simulated_cycles", 0.0);
  }

  const std::optional<Rectangle> footprint = program.footprint();
  const auto cores = static_cast<double>(footprint.value_or(Rectangle()).peCount());
  std::map<int64_t, Counted> byPosition;
  Json& timeline = report.at("timeline");
  for (const char* track : {"simulated", "stalls"}) timeline.emplace(track, Json::array());
  for (const Listing listing({&program, 1}); const Listed& listed : listing.instructions) {
    const CycleCounters::Place& place = counters.places.at(listed.instruction->origin.index);
    const double cycles = static_cast<double>(place.cycles) / cores;
    const double stalled = static_cast<double>(place.waitingCycles) / cores;
    const int64_t owner = firstPosition + listed.owner;
    byPosition[owner].cycles += cycles;
    byPosition[owner].stallCycles += stalled;
    addSpan(timeline["simulated"], cycle, cycles - stalled, owner);
    addSpan(timeline["stalls"], cycle + cycles - stalled, stalled, owner);
    cycle += cycles;
  }
  for (const char* list : {"kernels", "movements"})
    for (Json& row : report.at(list))
      if (const auto counted = byPosition.find(row.at("position")); counted != byPosition.end()) {
        counted->second.addTo(row);
        counted->second.addTo(report.at("modules").at(row.at("row").get<size_t>()));
      }
  if (footprint) report["simulated_pes"] = describeNodes(counters);
}

}  // namespace waferloom
