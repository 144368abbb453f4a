#pragma once

#include "runtime/report/json.h"
#include "runtime/report/listing.h"

namespace waferloom {

/// The report's `timeline`, as estimated.
Json describeTimeline(const Listing& listing);

/// Adds `[start, cycles, position]` to a track. Its ends are rounded, so that spans which touch still do.
void addSpan(Json& track, double startCycle, double cycles, int64_t position);

}  // namespace waferloom
