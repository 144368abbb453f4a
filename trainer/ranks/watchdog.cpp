#include "trainer/ranks/watchdog.h"

#include <ATen/ops/full.h>

#include "support/error.h"

namespace waferloom {
namespace {

constexpr std::chrono::milliseconds kPulsePeriod{500};
constexpr std::chrono::seconds kLongestSilence{15};
/// Rank 0 answers only once it has heard from all.
constexpr std::chrono::seconds kLongestSilenceOfFirst{18};
constexpr std::chrono::seconds kGrace{4};
constexpr int kNobody = -1;

bool succeeds(const std::function<c10::intrusive_ptr<c10d::Work>()>& start, std::chrono::milliseconds patience) {
  try {
    return start()->wait(patience);
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

Watchdog::Watchdog(Connections connections) : connections_(std::move(connections)), thread_(&Watchdog::watch, this) {}

void Watchdog::stop() {
  std::unique_lock lock(mutex_);
  isOver_ = true;
  changed_.notify_all();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::arm(int change) {
  const std::scoped_lock lock(mutex_);
  armings_ += change;
  if (lostRank_) changed_.notify_all();
}

std::string Watchdog::explainLoss() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kGrace, [&] { return lostRank_ || isOver_; });
  isOver_ = true;
  changed_.notify_all();
  return describeLoss();
}

std::string Watchdog::describeLoss() const {
  return fmt::format(
      "rank {} has lost {}, which has ended or cannot be reached; its output may say why. Start the run again to go on "
      "from the last checkpoint. If that rank was simply done, have every rank train and validate alike",
      connections_.pulse->getRank(), lostRank_ ? connections_.nameOf(*lostRank_) : "another rank");
}

std::optional<int> Watchdog::tradePulses() const {
  c10d::Backend& group = *connections_.pulse;
  std::vector<at::Tensor> pulse = {at::full({1}, kNobody, at::kInt)};
  int& lost = *pulse.front().data_ptr<int>();
  const auto send = [&](int rank) { return succeeds([&] { return group.send(pulse, rank, 0); }, kLongestSilence); };
  const auto receive = [&](int rank, std::chrono::seconds patience) {
    return succeeds([&] { return group.recv(pulse, rank, 0); }, patience);
  };
  if (group.getRank() > 0) {
    if (!send(0) || !receive(0, kLongestSilenceOfFirst)) lost = 0;
  } else {
    std::vector<int> heard;
    int silent = kNobody;
    for (int rank = 1; rank < group.getSize(); ++rank)
      if (receive(rank, silent == kNobody ? kLongestSilence : std::chrono::seconds(1))) {
        heard.push_back(rank);
      } else if (silent == kNobody) {
        silent = rank;
      }
    lost = silent;
    std::ranges::for_each(heard, send);
  }
  return lost == kNobody ? std::nullopt : std::optional(lost);
}

void Watchdog::watch() {
  std::unique_lock lock(mutex_);
  while (!lostRank_ && !changed_.wait_for(lock, kPulsePeriod, [&] { return isOver_; })) {
    lock.unlock();
    const std::optional<int> lost = tradePulses();
    lock.lock();
    lostRank_ = lost;
  }
  changed_.notify_all();
  // Ranks that are done end one after the other, which is no failure.
  do {
    changed_.wait(lock, [&] { return isOver_ || armings_ > 0; });
    if (isOver_) return;
  } while (changed_.wait_for(lock, kGrace, [&] { return isOver_ || armings_ == 0; }));
  // Not through the log, which under Python waits for the interpreter's lock.
  std::fprintf(stderr, "error: %s\n", describeLoss().c_str());
  std::_Exit(static_cast<int>(Status::RunFailed));
}

}  // namespace waferloom
