#pragma once

#include <cstdint>

#include "ir/program/executable.h"
#include "support/error.h"

namespace waferloom {

/// The error for a program that needs more SRAM than a PE has.
class SramOverflow : public Error {
 public:
  SramOverflow(const std::string& message, int64_t neededBytesPerPe, std::optional<int64_t> microBatchSize = {},
               std::vector<MicroBatchTrial> trials = {})
      : Error(Status::DoesNotFit, message),
        neededBytesPerPe_(neededBytesPerPe),
        microBatchSize_(microBatchSize),
        trials_(std::move(trials)) {}

  int64_t neededBytesPerPe() const { return neededBytesPerPe_; }
  /// The size that came nearest, and all that were tried.
  const std::optional<int64_t>& microBatchSize() const { return microBatchSize_; }
  const std::vector<MicroBatchTrial>& trials() const { return trials_; }

 private:
  int64_t neededBytesPerPe_;
  std::optional<int64_t> microBatchSize_;
  std::vector<MicroBatchTrial> trials_;
};

}  // namespace waferloom
