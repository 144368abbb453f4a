#pragma once

namespace waferloom::bench {

/// Prints the cycle engine's host speed beside its targets, and returns whether all are met. The memory figure is the
/// peak of the whole process, so this must be the first thing that it does.
bool timeCycleEngine();

}  // namespace waferloom::bench
