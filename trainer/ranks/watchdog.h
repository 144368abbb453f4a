// Finds out that a rank is gone, whatever the others are busy with, and even if its host has vanished without a word.
#pragma once

#include <condition_variable>
#include <thread>

#include "trainer/ranks/rendezvous.h"

namespace waferloom {

/// On a thread of its own, each rank trades a pulse with rank 0 twice a second. Once one is missed while the watchdog
/// is armed, the process has a few seconds to fail by itself, and is then ended with a message and status 1.
class Watchdog {
 public:
  class Arming {
   public:
    explicit Arming(Watchdog& watchdog) : watchdog_(watchdog) { watchdog_.arm(1); }
    ~Arming() { watchdog_.arm(-1); }
    Arming(const Arming&) = delete;
    Arming& operator=(const Arming&) = delete;

   private:
    Watchdog& watchdog_;
  };

  explicit Watchdog(Connections connections);
  ~Watchdog() { stop(); }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  void stop();
  /// For a collective that has failed: the message that says who is gone. It disarms the watchdog for good.
  std::string explainLoss();

 private:
  void arm(int change);
  void watch();
  /// Returns the rank that is gone, if one is.
  std::optional<int> tradePulses() const;
  std::string describeLoss() const;

  Connections connections_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int armings_ = 0;
  bool isOver_ = false;
  std::optional<int> lostRank_;
  std::thread thread_;
};

}  // namespace waferloom
