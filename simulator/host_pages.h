// Large arrays that are swept again and again. With small pages, finding them would cost more than using them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace waferloom {

inline constexpr int64_t kCacheLineBytes = 64;
inline constexpr int64_t kSmallPageBytes = 4096;

/// Zero-filled, backed only once it is touched, and on huge pages where the host grants them.
void* mapPages(size_t bytes);
void unmapPages(void* pages, size_t bytes);
/// Such pages, unmapped when their last holder lets go.
std::shared_ptr<void> ownedPages(size_t bytes);

template <typename Value>
struct PageAllocator {
  using value_type = Value;

  PageAllocator() = default;
  template <typename Other>
  explicit PageAllocator(const PageAllocator<Other>& /*other*/) {}

  Value* allocate(size_t count) { return static_cast<Value*>(mapPages(count * sizeof(Value))); }
  void deallocate(Value* values, size_t count) { unmapPages(values, count * sizeof(Value)); }
  bool operator==(const PageAllocator&) const = default;
};

template <typename Value>
using LargeVector = std::vector<Value, PageAllocator<Value>>;

}  // namespace waferloom
