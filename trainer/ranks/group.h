#pragma once

#include "support/yaml.h"
#include "trainer/ranks/watchdog.h"

namespace waferloom {

/// Keeps connected ranks in step, and spreads one's failure to all.
class RankGroup {
 public:
  explicit RankGroup(Connections connections);

  std::string nameOf(size_t rank) const { return connections_.nameOf(rank); }
  /// Before the process ends, while libtorch is still whole.
  void stopWatching() { watchdog_.stop(); }

  void together(const std::function<void()>& body);
  /// Waits for all, and returns the highest of their values. It fails unless they are all at `what`, with equal
  /// `shape`.
  int64_t callRoll(std::string_view what, int64_t value = 0, uint64_t shape = 0);

  // These follow a roll call.
  std::vector<Settings> gather(const Settings& own);
  /// Turns Gloo's failures into ours.
  void communicate(const std::function<void(c10d::Backend&)>& use);

 private:
  /// As the place of a rank that has failed, whose value is then its exit status.
  static constexpr uint64_t kFailed = 0;

  struct Answer {
    uint64_t place = 0;
    int64_t value = 0;
    /// How many calls of `together` are around it.
    int64_t depth = 0;
  };

  /// Equally many from each rank, in their order.
  template <typename Item>
  std::vector<Item> gatherItems(std::vector<Item> own);
  /// Once a roll call has shown that something is wrong: what each rank says of itself.
  std::vector<Settings> compareNotes(const std::vector<Answer>& answers, const Settings& own);
  void announce(const std::exception& failure);

  Connections connections_;
  Watchdog watchdog_;
  int64_t depth_ = 0;
  /// Every rank knows that the calls of `together` from this depth on have failed.
  std::optional<int64_t> failedDepth_;
  /// Once a rank is gone, all further calls fail with this.
  std::optional<std::string> loss_;
};

}  // namespace waferloom
