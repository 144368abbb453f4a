#pragma once

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <optional>

namespace waferloom {

/// The threads that an engine runs on; by default, one for each core.
class HostThreads {
 public:
  explicit HostThreads(std::optional<int> count)
      : count_(count.value_or(tbb::info::default_concurrency())), arena_(count_) {}

  int count() const { return count_; }

  template <typename Work>
  void execute(const Work& work) {
    // An arena alone never gets more threads than the host has cores.
    std::optional<tbb::global_control> allowance;
    if (count_ > tbb::info::default_concurrency())
      allowance.emplace(tbb::global_control::max_allowed_parallelism, count_);
    arena_.execute(work);
  }

 private:
  int count_;
  tbb::task_arena arena_;
};

}  // namespace waferloom
