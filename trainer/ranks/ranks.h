// The processes among which a launcher has spread a run. Without one there is a single rank, and no socket.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>

#include "support/error.h"
#include "support/peers.h"
#include "support/yaml.h"
#include "trainer/ranks/launch.h"

namespace waferloom {

class RankGroup;

/// Ends a rank for which there is no wafer. It has printed its notice, and the process should exit with status 0.
class Dismissed : public Error {
 public:
  explicit Dismissed(const std::string& notice) : Error(Status::Done, notice) {}
};

/// Every rank makes the same calls in the same order, from one thread. Each call names `what` it is about, and begins
/// with a roll call: ranks that are at different calls, or of which one has failed, get an error and not a hang.
class Ranks final : public Peers {
 public:
  /// The first call connects as many of the launcher's ranks as there are wafers, and dismisses the rest. They stay
  /// connected for the life of the process.
  static Ranks& join(int64_t wafers);
  /// A single one, until they have joined.
  static Ranks& ofProcess();

  ~Ranks() override;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  Share share() const override { return share_; }
  bool isFirst() const { return share_.index == 0; }
  bool areSeveral() const { return share_.count > 1; }
  /// Set if other ranks run on the same cores: this one's part of them.
  std::optional<int> threadShare() const { return threadShare_; }

  /// If `body` fails on one rank, or that is killed, it fails on all. None returns before all are done.
  void together(const std::function<void()>& body);
  /// The other ranks run `body` once rank 0 has, and so find what it has left in a cache.
  void firstRankFirst(std::string_view what, const std::function<void()>& body);
  /// Only rank 0 calls `decide`.
  Settings fromFirst(std::string_view what, const std::function<Settings()>& decide);
  int64_t highest(std::string_view what, int64_t value);
  void waitForAll(std::string_view what) { highest(what, 0); }
  /// Refuses settings that differ from those of rank 0, and names the first few keys.
  void requireSame(std::string_view what, const Settings& settings);

  void merge(std::string_view what, std::span<const Contribution> contributions) override;
  void merge(std::string_view what, Merge how, const std::vector<at::Tensor>& tensors);
  void adoptState(std::span<const Bytes> tensors) override { adopt("the model's state", tensors); }
  void adoptBatch(std::span<const Bytes> tensors) override;

 private:
  Ranks();
  void connect(const Launch& launch, int64_t wafers);
  /// Returns a rank on which any differed, or else 0.
  size_t adopt(std::string_view what, std::span<const Bytes> tensors);

  bool hasJoined_ = false;
  bool hasWarnedOfBatch_ = false;
  Share share_;
  std::optional<int> threadShare_;
  /// Null for a single rank.
  std::unique_ptr<RankGroup> group_;
};

/// Lends `use` the bytes of host tensors, to change in place.
void withBytesOf(const std::vector<at::Tensor>& tensors, const std::function<void(std::span<const Bytes>)>& use);

}  // namespace waferloom
