#include "trainer/ranks/buckets.h"

#include <ATen/ops/from_blob.h>

#include <map>

namespace waferloom {
namespace {

/// Sending this much takes longer than starting to, even on a fast network.
constexpr size_t kSmallestBucketBytes = size_t{512} << 10;
constexpr size_t kLargestBucketBytes = size_t{32} << 20;

class Bucket {
 public:
  explicit Bucket(Merge merge) : merge_(merge) {}

  void add(Bytes piece) {
    pieces_.push_back(piece);
    bytes_ += piece.size();
  }
  bool isFull() const { return bytes_ >= kSmallestBucketBytes; }

  void start(c10d::Backend& group) {
    if (pieces_.size() > 1)
      for (const Bytes piece : pieces_) copies_.insert(copies_.end(), piece.begin(), piece.end());
    const Bytes bytes = pieces_.size() > 1 ? Bytes(copies_) : pieces_.front();
    const at::ScalarType type = merge_ == Merge::Sum || merge_ == Merge::Max ? at::kFloat : at::kByte;
    std::vector<at::Tensor> tensors = {
        at::from_blob(bytes.data(), {static_cast<int64_t>(bytes.size() / c10::elementSize(type))}, type)};
    c10d::AllreduceOptions options;
    if (merge_ != Merge::Sum) options.reduceOp = merge_ == Merge::Max ? c10d::ReduceOp::MAX : c10d::ReduceOp::BOR;
    work_ = merge_ == Merge::First ? group.broadcast(tensors) : group.allreduce(tensors, options);
  }

  void finish() {
    if (!work_) return;
    work_->wait();
    if (pieces_.size() == 1) return;
    for (auto copy = copies_.begin(); const Bytes piece : pieces_) {
      std::copy_n(copy, piece.size(), piece.begin());
      copy += std::ssize(piece);
    }
  }

 private:
  Merge merge_;
  std::vector<Bytes> pieces_;
  size_t bytes_ = 0;
  std::vector<std::byte> copies_;
  c10::intrusive_ptr<c10d::Work> work_;
};

std::vector<Bucket> fillBuckets(std::span<const Contribution> contributions) {
  std::vector<Bucket> buckets;
  std::map<Merge, size_t> open;
  for (const auto& [bytes, merge] : contributions)
    for (size_t first = 0; first < bytes.size(); first += kLargestBucketBytes) {
      const Bytes piece = bytes.subspan(first, std::min(kLargestBucketBytes, bytes.size() - first));
      const bool isSmall = piece.size() < kSmallestBucketBytes;
      if (isSmall && open.contains(merge) && !buckets[open[merge]].isFull()) {
        buckets[open[merge]].add(piece);
        continue;
      }
      if (isSmall) open[merge] = buckets.size();
      buckets.emplace_back(merge).add(piece);
    }
  return buckets;
}

}  // namespace

void mergeInBuckets(c10d::Backend& group, std::span<const Contribution> contributions) {
  std::vector<Bucket> buckets = fillBuckets(contributions);
  // Gloo uses a bucket's memory until it is done with it, whatever becomes of the others.
  std::exception_ptr failure;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  };
  attempt([&] {
    for (Bucket& bucket : buckets) bucket.start(group);
  });
  for (Bucket& bucket : buckets) attempt([&] { bucket.finish(); });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace waferloom
