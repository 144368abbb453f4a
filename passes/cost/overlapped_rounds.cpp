#include "passes/cost/overlapped_rounds.h"

#include <algorithm>
#include <set>

namespace waferloom {
namespace {

/// Phases that each load or unload one rectangle wait only for ports, and each of those goes on by itself.
double busiestColumnCycles(const Program& program, const std::vector<PhaseBody>& phases,
                           const std::vector<double>& cycles) {
  std::vector<double> columns(program.footprint().value_or(Rectangle()).end(kX));
  for (size_t phase = 0; phase < phases.size(); ++phase) {
    const Rectangle rectangle = rectanglesOf(program, phases[phase]).front();
    for (int64_t x = rectangle.origin[kX]; x < rectangle.end(kX); ++x) columns[x] += cycles[phase];
  }
  return std::ranges::max(columns);
}

}  // namespace

double overlappedCycles(const Program& program, const std::vector<PhaseBody>& phases,
                        const std::vector<double>& roundCycles, int64_t rounds) {
  const auto onlyLoads = [&](const PhaseBody& body) {
    return body.phase.lag == 0 && rectanglesOf(program, body).size() == 1;
  };
  if (rounds == 1 && std::ranges::all_of(phases, onlyLoads)) return busiestColumnCycles(program, phases, roundCycles);

  std::vector<Claims> claims;
  claims.reserve(phases.size());
  for (const PhaseBody& body : phases) claims.push_back(claimsOf(program, body));
  std::vector<std::vector<size_t>> rivals(phases.size());
  for (size_t phase = 0; phase < phases.size(); ++phase)
    for (size_t other = 0; other < phases.size(); ++other)
      if (other == phase || overlap(claims[phase], claims[other])) rivals[phase].push_back(other);

  const auto cyclesOf = [&](int64_t count) {
    std::vector<double> ends(phases.size());
    forEachRun(phases, count, [&](size_t phase, int64_t /*round*/) {
      for (const size_t rival : rivals[phase]) ends[phase] = std::max(ends[phase], ends[rival]);
      ends[phase] += roundCycles[phase];
    });
    return std::ranges::max(ends);
  };
  // Once it is full, every further round adds the same.
  const int64_t settled = 2 * longestLag(phases) + 32;
  if (rounds <= 2 * settled) return cyclesOf(rounds);
  const double early = cyclesOf(settled);
  return early + (cyclesOf(2 * settled) - early) * static_cast<double>(rounds - settled) / static_cast<double>(settled);
}

std::vector<Rectangle> rectanglesOf(const Program& program, const PhaseBody& body) {
  std::set<Rectangle> rectangles;
  walk(body.instructions, [&](const Instruction& instruction) {
    const Accesses accesses = accessesOf(instruction);
    for (const auto* ids : {&accesses.reads, &accesses.writes})
      for (const BufferId id : *ids)
        if (const std::optional<Layout>& layout = program.buffers[id].type.layout) rectangles.insert(layout->rectangle);
  });
  return {rectangles.begin(), rectangles.end()};
}

std::vector<double> sharesOfPes(const Program& program, const std::vector<PhaseBody>& phases) {
  std::set<Rectangle> all;
  int64_t allPes = 0;
  std::vector<double> shares;
  for (const PhaseBody& body : phases) {
    double& pes = shares.emplace_back();
    for (const Rectangle& rectangle : rectanglesOf(program, body)) {
      pes += static_cast<double>(rectangle.peCount());
      if (all.insert(rectangle).second) allPes += rectangle.peCount();
    }
  }
  for (double& share : shares) share /= static_cast<double>(std::max<int64_t>(1, allPes));
  return shares;
}

}  // namespace waferloom
