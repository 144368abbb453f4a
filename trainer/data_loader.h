#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>

#include "support/yaml.h"
#include "trainer/shuffle.h"
#include "trainer/step/tensors.h"

namespace waferloom {

class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  virtual Tensors gather(std::span<const int64_t> samples) const = 0;
  /// For data that is changed at random as it is read. `position` counts the samples streamed before these.
  virtual Tensors gatherAt(std::span<const int64_t> samples, int64_t /*position*/) const { return gather(samples); }
  /// Whether each rank may gather a few of a batch's samples. If not, all read the whole, and that of rank 0 counts.
  virtual bool isDivisible() const { return true; }
  /// For a batch that ranks have put together: works out again what `gatherAt` takes from all its samples.
  virtual void amendJoined(Tensors& /*batch*/) const {}
  /// For the shapes and types of a batch. It reads one sample, which every row repeats.
  virtual Tensors example(int64_t batchSize) const;
  /// Whether the batch gathered last ends its step, however few batches that has had.
  virtual bool hasClosedStep() const { return false; }
  /// If so, the next batch is gathered on another thread while a step runs.
  virtual bool isWorthReadingAhead() const { return false; }
  /// What tells this data from other, wherever it lies. A checkpoint's position in it holds only while these stay the
  /// same.
  virtual Settings settings() const { return Settings::object(); }
};

/// Samples that are in memory: the first dimension of each tensor.
class TensorDataset final : public Dataset {
 public:
  explicit TensorDataset(Tensors tensors);
  int64_t size() const override { return tensors_.begin()->second.size(0); }
  Tensors gather(std::span<const int64_t> samples) const override;

 private:
  Tensors tensors_;
};

/// What becomes of the samples at an epoch's end that do not fill a batch.
enum class Remainder : unsigned char { OpensNextEpoch, IsDropped, IsPaddedWithZeros };

struct Epoch {
  Remainder remainder = Remainder::OpensNextEpoch;
  /// By default, as many as the data has. More than that repeat some.
  std::optional<int64_t> samples;
};

/// An endless stream of whole batches, in Model Zoo's order. A copy goes on from the same position by itself.
class DataLoader {
 public:
  /// With a seed, epoch e is shuffled by that seed plus e.
  DataLoader(std::shared_ptr<const Dataset> dataset, int64_t batchSize, std::optional<uint32_t> shuffleSeed = {},
             const Epoch& epoch = {});

  int64_t batchSize() const { return batchSize_; }
  int64_t sampleCount() const { return epoch_.samples.value_or(dataset_->size()); }
  int64_t batchesPerEpoch() const { return positionsPerEpoch() / batchSize_; }

  /// Under a launcher every rank calls it, reads its share of the samples, and gets the whole batch.
  Tensors next();
  bool hasClosedStep() const { return dataset_->hasClosedStep(); }
  Tensors example() const { return dataset_->example(batchSize_); }

  int64_t samplesStreamed() const { return samplesStreamed_; }
  void seek(int64_t samplesStreamed);
  /// Waits for the batch that is being read, until `next` is called again.
  void stopReadingAhead() { ahead_ = {}; }

  /// The data set's, and those that decide the order.
  Settings settings() const;
  bool hasBatchesLike(const DataLoader& other) const {
    return dataset_ == other.dataset_ && batchSize_ == other.batchSize_;
  }

 private:
  int64_t positionsPerEpoch() const;
  int64_t sampleAt(int64_t epoch, int64_t place);
  /// Chooses the next batch's samples. What it returns reads this rank's, on any thread.
  std::function<Tensors()> planBatch();
  Tensors joinOverRanks(Tensors own) const;

  std::shared_ptr<const Dataset> dataset_;
  int64_t batchSize_;
  std::optional<uint32_t> shuffleSeed_;
  Epoch epoch_;
  int64_t samplesStreamed_ = 0;
  std::optional<Shuffle> shuffle_;
  int64_t shuffledEpoch_ = 0;
  std::shared_future<Tensors> ahead_;
};

}  // namespace waferloom
