#pragma once

#include <cstdint>

#include "support/error.h"

namespace waferloom {

/// The error for a program that needs more SRAM than a PE has.
class SramOverflow : public Error {
 public:
  SramOverflow(const std::string& message, int64_t neededBytesPerPe)
      : Error(Status::DoesNotFit, message), neededBytesPerPe_(neededBytesPerPe) {}

  int64_t neededBytesPerPe() const { return neededBytesPerPe_; }

 private:
  int64_t neededBytesPerPe_;
};

}  // namespace waferloom
