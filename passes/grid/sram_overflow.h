#pragma once

#include <cstdint>
#include <memory>

#include "ir/program/executable.h"
#include "support/error.h"

namespace waferloom {

/// The error for a program that needs more SRAM than a PE has.
class SramOverflow : public Error {
 public:
  /// What the search over micro-batches adds.
  struct Search {
    /// The size that came nearest, and all that were tried.
    int64_t microBatchSize = 1;
    std::vector<MicroBatchTrial> trials;
    /// A sentence on a setting that fits.
    std::string remedy;
  };

  SramOverflow(const std::string& message, std::shared_ptr<const Program> plan, std::optional<Search> search = {})
      : Error(Status::DoesNotFit, message),
        plan_(std::move(plan)),
        neededBytesPerPe_(plan_->peakSramBytes()),
        search_(std::move(search)) {}

  /// Its addresses run past the end of SRAM.
  const std::shared_ptr<const Program>& plan() const { return plan_; }
  int64_t neededBytesPerPe() const { return neededBytesPerPe_; }
  const std::optional<Search>& search() const { return search_; }

 private:
  std::shared_ptr<const Program> plan_;
  int64_t neededBytesPerPe_;
  std::optional<Search> search_;
};

}  // namespace waferloom
