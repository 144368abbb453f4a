#pragma once

#include <memory>
#include <vector>

#include "ir/program/executable.h"

namespace waferloom {

/// The private memory of each PE of a program. A PE gets only the addresses from its lowest buffer to its highest.
class Sram {
 public:
  /// Only plans; every buffer in SRAM must have its address.
  explicit Sram(const Program& program);

  int64_t hostBytes() const { return hostBytes_; }
  void allocate();
  /// Before any use: has the host back all of it now, on all threads, rather than holding them up page by page later.
  void touch() const;

  /// Where the host keeps what a PE has at `address`.
  int64_t of(const std::array<int64_t, 2>& position, int64_t address) const {
    return start_ + offsets_[footprint_.indexOf({}, position)] + address * scale_;
  }

 private:
  Rectangle footprint_;
  /// The host keeps a 16-bit value in four bytes, so in a program that has any, every address counts double.
  int64_t scale_ = 1;
  std::vector<int64_t> offsets_;
  int64_t hostBytes_ = 0;
  std::shared_ptr<void> pages_;
  int64_t start_ = 0;
};

}  // namespace waferloom
