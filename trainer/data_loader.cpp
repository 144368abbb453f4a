#include "trainer/data_loader.h"

#include <ATen/Parallel.h>
#include <ATen/ops/tensor.h>
#include <omp.h>

#include "support/arithmetic.h"
#include "support/error.h"
#include "trainer/ranks/ranks.h"

namespace waferloom {
namespace {

std::vector<int64_t> withRows(int64_t rows, const at::Tensor& like) {
  std::vector<int64_t> sizes = like.sizes().vec();
  sizes.front() = rows;
  return sizes;
}

/// Zeros, but for `tensor` from row `first` on.
at::Tensor placedAmong(int64_t rows, int64_t first, const at::Tensor& tensor) {
  at::Tensor whole = tensor.new_zeros(withRows(rows, tensor));
  whole.narrow(0, first, tensor.size(0)).copy_(tensor);
  return whole;
}

/// The other ranks' rows are zero.
Tensors gatherShare(const Dataset& dataset, std::span<const int64_t> samples, int64_t position, Share share) {
  if (share.count == 1 || !dataset.isDivisible()) return dataset.gatherAt(samples, position);
  const int64_t first = share.beginIn(std::ssize(samples));
  const int64_t count = share.endIn(std::ssize(samples)) - first;
  // A rank without samples needs one for the shapes.
  Tensors batch = dataset.gatherAt(samples.subspan(first, std::max<int64_t>(count, 1)), position + first);
  for (auto& [name, tensor] : batch) tensor = placedAmong(std::ssize(samples), first, tensor.narrow(0, 0, count));
  return batch;
}

}  // namespace

Tensors Dataset::example(int64_t batchSize) const {
  Tensors batch = gather(std::array<int64_t, 1>{0});
  for (auto& [name, tensor] : batch) tensor = tensor.expand(withRows(batchSize, tensor));
  return batch;
}

TensorDataset::TensorDataset(Tensors tensors) : tensors_(std::move(tensors)) {
  if (tensors_.empty()) fail(Status::InvalidInput, "a data set needs at least one tensor");
  for (const auto& [name, tensor] : tensors_)
    if (tensor.dim() == 0 || tensor.size(0) != tensors_.begin()->second.size(0))
      fail(Status::InvalidInput, "each tensor of a data set has one row for each sample, but '{}' does not", name);
}

Tensors TensorDataset::gather(std::span<const int64_t> samples) const {
  const at::Tensor rows = at::tensor(at::IntArrayRef(samples.data(), samples.size()), at::kLong);
  Tensors batch;
  for (const auto& [name, tensor] : tensors_) batch[name] = tensor.index_select(0, rows);
  return batch;
}

DataLoader::DataLoader(std::shared_ptr<const Dataset> dataset, int64_t batchSize, std::optional<uint32_t> shuffleSeed,
                       const Epoch& epoch)
    : dataset_(std::move(dataset)), batchSize_(batchSize), shuffleSeed_(shuffleSeed), epoch_(epoch) {
  if (batchSize < 1 || dataset_->size() < 1 || batchesPerEpoch() < 1)
    fail(Status::InvalidInput, "{} samples make no batch of {}", std::min(sampleCount(), dataset_->size()), batchSize);
}

Settings DataLoader::settings() const {
  Settings settings = dataset_->settings();
  settings.update({{"sample_count", sampleCount()}, {"shuffle", shuffleSeed_.has_value()}});
  if (shuffleSeed_) settings["shuffle_seed"] = *shuffleSeed_;
  // Where the last batch is dropped or padded, a position in the stream depends on the batch size too.
  if (epoch_.remainder != Remainder::OpensNextEpoch) settings["batch_size"] = batchSize_;
  settings["pads_last_batch"] = epoch_.remainder == Remainder::IsPaddedWithZeros;
  return settings;
}

int64_t DataLoader::positionsPerEpoch() const {
  if (epoch_.remainder == Remainder::OpensNextEpoch) return sampleCount();
  return batchSize_ *
         (epoch_.remainder == Remainder::IsDropped ? sampleCount() / batchSize_ : ceilDiv(sampleCount(), batchSize_));
}

void DataLoader::seek(int64_t samplesStreamed) {
  stopReadingAhead();
  samplesStreamed_ = samplesStreamed;
}

int64_t DataLoader::sampleAt(int64_t epoch, int64_t place) {
  if (!shuffleSeed_) return place % dataset_->size();
  if (!shuffle_ || shuffledEpoch_ != epoch || shuffle_->drawn() > place)
    shuffle_.emplace(std::max(sampleCount(), dataset_->size()), static_cast<uint32_t>(*shuffleSeed_ + epoch));
  shuffledEpoch_ = epoch;
  while (shuffle_->drawn() < place) shuffle_->next();
  return shuffle_->next() % dataset_->size();
}

std::function<Tensors()> DataLoader::planBatch() {
  std::vector<int64_t> samples;
  for (int64_t position = samplesStreamed_; position < samplesStreamed_ + batchSize_; ++position)
    if (const int64_t place = position % positionsPerEpoch(); place < sampleCount())
      samples.push_back(sampleAt(position / positionsPerEpoch(), place));
  return [dataset = dataset_, samples, position = samplesStreamed_, share = Ranks::ofProcess().share()] {
    return gatherShare(*dataset, samples, position, share);
  };
}

Tensors DataLoader::joinOverRanks(Tensors own) const {
  Ranks& ranks = Ranks::ofProcess();
  std::vector<at::Tensor> tensors;
  if (dataset_->isDivisible()) {
    for (const auto& [name, tensor] : own) tensors.push_back(tensor);
    ranks.merge("a batch", Merge::Join, tensors);
    dataset_->amendJoined(own);
  } else {
    // It may be the data's own memory.
    for (auto& [name, tensor] : own) tensors.push_back(tensor = tensor.clone());
    withBytesOf(tensors, std::bind_front(&Ranks::adoptBatch, &ranks));
  }
  return own;
}

Tensors DataLoader::next() {
  const std::shared_future<Tensors> ahead = std::exchange(ahead_, {});
  Tensors batch;
  Ranks::ofProcess().together([&] {
    batch = ahead.valid() ? ahead.get() : planBatch()();
    if (Ranks::ofProcess().areSeveral()) batch = joinOverRanks(std::move(batch));
  });
  if (epoch_.remainder == Remainder::IsPaddedWithZeros)
    for (auto& [name, tensor] : batch)
      if (tensor.size(0) < batchSize_) tensor = placedAmong(batchSize_, 0, tensor);
  samplesStreamed_ += batchSize_;
  if (dataset_->isWorthReadingAhead())
    ahead_ = std::async(std::launch::async, [read = planBatch()] {
      // The step has the cores meanwhile. PyTorch sets a thread's count when that is first asked for, so ask first.
      if (at::get_num_threads() > 1) omp_set_num_threads(1);
      return read();
    });
  return batch;
}

}  // namespace waferloom
