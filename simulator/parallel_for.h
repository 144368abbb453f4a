// The one way in which the engines spread work over threads.
#pragma once

#include <oneapi/tbb/parallel_for.h>

#include <cstdint>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace waferloom {

/// Calls `task` with each number below `count`, on the threads of the current arena.
template <typename Task, typename Partitioner = tbb::auto_partitioner>
void parallelFor(int64_t count, const Task& task, const Partitioner& partitioner = Partitioner()) {
#ifdef __SANITIZE_THREAD__
  // oneTBB's library is not instrumented, so ThreadSanitizer is told of the two orders that it guarantees, and no more.
  char fork = 0;
  char join = 0;
  __tsan_release(&fork);
  tbb::parallel_for(
      int64_t{0}, count,
      [&task, forked = &fork, joined = &join](int64_t number) __attribute__((no_sanitize_thread)) {
        __tsan_acquire(forked);
        task(number);
        __tsan_release(joined);
      },
      partitioner);
  __tsan_acquire(&join);
#else
  tbb::parallel_for(int64_t{0}, count, task, partitioner);
#endif
}

}  // namespace waferloom
