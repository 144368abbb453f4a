// From a launch to Gloo's connections between its ranks.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "trainer/ranks/launch.h"

namespace waferloom {

struct Connections {
  /// It has no time limit, since a rank may compile or compute for hours while the others wait.
  c10::intrusive_ptr<c10d::Backend> work;
  /// For the watchdog alone.
  c10::intrusive_ptr<c10d::Backend> pulse;
  /// By rank.
  std::vector<std::string> hosts;

  /// "rank 1 (on node07)".
  std::string nameOf(size_t rank) const;
};

/// `launch.ranks` are those that take part. It fails, naming who is missing, unless all arrive in time.
Connections connectRanks(const Launch& launch, const MeetingPlace& place);

}  // namespace waferloom
