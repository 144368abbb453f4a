#include "simulator/host_pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace waferloom {
namespace {

/// Whole huge pages, for all but small arrays. The system then aligns them.
size_t mappedBytes(size_t bytes) {
  constexpr size_t kHugePageBytes = size_t{1} << 21U;
  return bytes < kHugePageBytes / 8 ? std::max<size_t>(bytes, 1) : ((bytes - 1) / kHugePageBytes + 1) * kHugePageBytes;
}

}  // namespace

void* mapPages(size_t bytes) {
  void* pages = mmap(nullptr, mappedBytes(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  madvise(pages, mappedBytes(bytes), MADV_HUGEPAGE);
  return pages;
}

void unmapPages(void* pages, size_t bytes) { munmap(pages, mappedBytes(bytes)); }

std::shared_ptr<void> ownedPages(size_t bytes) {
  return {mapPages(bytes), [bytes](void* pages) { unmapPages(pages, bytes); }};
}

}  // namespace waferloom
