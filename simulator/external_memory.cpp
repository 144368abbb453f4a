#include "simulator/external_memory.h"

#include <oneapi/tbb/scalable_allocator.h>

#include <algorithm>

#include "simulator/host_pages.h"
#include "support/error.h"
#include "support/text.h"

namespace waferloom {

std::shared_ptr<std::byte> allocateBytes(int64_t bytes) {
  void* data = scalable_aligned_malloc(std::max<int64_t>(bytes, 1), kCacheLineBytes);
  if (data == nullptr)
    fail(Status::RunFailed, "the host has no room for {} more", formatBytes(static_cast<double>(bytes)));
  return {static_cast<std::byte*>(data), scalable_aligned_free};
}

std::span<std::byte> ExternalMemory::tensor(const std::string& name, int64_t bytes) {
  Tensor& tensor = tensors_[name];
  if (!tensor.data) {
    tensor = {allocateBytes(bytes), bytes};
    std::fill_n(tensor.data.get(), bytes, std::byte{0});
  }
  if (tensor.bytes != bytes)
    fail(Status::InvalidInput, "'{}' has {} bytes in external memory, but is used as {}", name, tensor.bytes, bytes);
  return {tensor.data.get(), static_cast<size_t>(bytes)};
}

void ExternalMemory::share(const std::string& name, std::shared_ptr<std::byte> data, int64_t bytes) {
  Tensor& tensor = tensors_[name];
  if (tensor.data && tensor.data != data) ++generation_;
  tensor = {std::move(data), bytes};
}

void ExternalMemory::discard(const std::string& prefix) {
  if (std::erase_if(tensors_, [&](const auto& entry) { return entry.first.starts_with(prefix); }) > 0) ++generation_;
}

void ExternalMemory::store(const std::string& name, const std::vector<float>& values) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  std::ranges::copy(bytes, tensor(name, std::ssize(bytes)).begin());
}

std::vector<float> ExternalMemory::floats(const std::string& name, int64_t count) {
  std::vector<float> values(count);
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
  std::ranges::copy(tensor(name, std::ssize(bytes)), bytes.begin());
  return values;
}

}  // namespace waferloom
