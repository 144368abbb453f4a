#include "runtime/report/timeline.h"

#include <cmath>

namespace waferloom {
namespace {

enum Track : unsigned char { Compute, Collectives, Waits, OffWafer, Idle, Streams, Fetches, Spills, TrackCount };
constexpr std::array<const char*, TrackCount> kTrackNames = {"compute", "collectives", "waits",   "off_wafer",
                                                             "idle",    "streams",     "fetches", "spills"};

std::optional<Track> linkTrackOf(const Movement& movement) {
  if (movement.kind == MovementKind::Spill) return Spills;
  if (movement.kind == MovementKind::Stream) return movement.background ? Fetches : Streams;
  return std::nullopt;
}

}  // namespace

void addSpan(Json& track, double startCycle, double cycles, int64_t position) {
  const int64_t start = std::llround(startCycle);
  if (const int64_t end = std::llround(startCycle + cycles); end > start)
    track.push_back(std::array{start, end - start, position});
}

Json describeTimeline(const Listing& listing) {
  std::array<Json, TrackCount> tracks;
  std::array<double, TrackCount> linkFreeAt = {};
  for (const Listed& listed : listing.instructions) {
    const SpentCycles& spent = listed.cost.spent;
    double cycle = listed.startCycle;
    for (const auto& [track, cycles] :
         {std::pair(Compute, spent.computeCycles), std::pair(OffWafer, spent.offWaferCycles),
          std::pair(Collectives, spent.collectiveCycles), std::pair(Waits, spent.portCycles),
          std::pair(Idle, spent.idleCycles)})
      addSpan(tracks[track], std::exchange(cycle, cycle + cycles), cycles, listed.owner);

    const std::optional<Track> link = listed.movement() != nullptr ? linkTrackOf(*listed.movement()) : std::nullopt;
    if (!link) continue;
    // A spill in a loop sends while the kernel before it works on the next slice.
    const Listed* issuer = &listed;
    while (listed.loop != nullptr && issuer->loop == listed.loop) --issuer;
    const double start = std::max(linkFreeAt[*link], issuer->startCycle);
    addSpan(tracks[*link], start, listed.cost.linkCycles, listed.owner);
    linkFreeAt[*link] = start + listed.cost.linkCycles;
  }
  Fields timeline(tracks.size());
  for (size_t track = 0; track < tracks.size(); ++track)
    if (!tracks[track].is_null()) timeline.add(kTrackNames[track], std::move(tracks[track]));
  return timeline.take();
}

}  // namespace waferloom
