#include "trainer/data_loader.h"

#include <ATen/Parallel.h>
#include <ATen/ops/tensor.h>
#include <omp.h>

#include "support/arithmetic.h"
#include "support/error.h"

namespace waferloom {
namespace {

std::vector<int64_t> withRows(int64_t rows, const at::Tensor& like) {
  std::vector<int64_t> sizes = like.sizes().vec();
  sizes.front() = rows;
  return sizes;
}

at::Tensor paddedTo(int64_t rows, const at::Tensor& tensor) {
  at::Tensor padded = tensor.new_zeros(withRows(rows, tensor));
  padded.slice(0, 0, tensor.size(0)).copy_(tensor);
  return padded;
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
  return [dataset = dataset_, samples, position = samplesStreamed_, rows = batchSize_] {
    Tensors batch = dataset->gatherAt(samples, position);
    if (std::ssize(samples) < rows)
      for (auto& [name, tensor] : batch) tensor = paddedTo(rows, tensor);
    return batch;
  };
}

Tensors DataLoader::next() {
  const std::shared_future<Tensors> ahead = std::exchange(ahead_, {});
  Tensors batch = ahead.valid() ? ahead.get() : planBatch()();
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
