// ThreadSanitizer cannot see oneTBB's library hand work to a thread, and would take each hand-over for a race. So this
// file is not compiled for it, and tells it of the two orders that a loop guarantees, and of no more.
#include "support/parallel_for.h"

#include <oneapi/tbb/parallel_for.h>

#include <memory>

// Null unless the sanitizer is linked.
[[gnu::weak]] void sanitizerAcquire(void* address) asm("__tsan_acquire");
[[gnu::weak]] void sanitizerRelease(void* address) asm("__tsan_release");

namespace waferloom {
namespace {

template <typename Task>
void deal(int64_t count, const Task& task, Dealing dealing) {
  switch (dealing) {
    case Dealing::Adaptive:
      tbb::parallel_for(int64_t{0}, count, task, tbb::auto_partitioner());
      break;
    case Dealing::OneAtATime:
      tbb::parallel_for(int64_t{0}, count, task, tbb::simple_partitioner());
      break;
    case Dealing::Fixed:
      tbb::parallel_for(int64_t{0}, count, task, tbb::static_partitioner());
      break;
  }
}

/// Tells the sanitizer on leaving a scope, which an exception may do.
using OnExit = std::unique_ptr<void, void (*)(void*)>;

}  // namespace

void parallelFor(int64_t count, const std::function<void(int64_t)>& task, Dealing dealing) {
  if (sanitizerAcquire == nullptr) {
    deal(count, task, dealing);
    return;
  }
  char fork = 0;
  char join = 0;
  sanitizerRelease(&fork);
  const OnExit allDone(&join, sanitizerAcquire);
  const auto announced = [&](int64_t number) {
    sanitizerAcquire(&fork);
    const OnExit done(&join, sanitizerRelease);
    task(number);
  };
  deal(count, announced, dealing);
}

}  // namespace waferloom
