#pragma once

#include <vector>

#include "ir/program/layout.h"

namespace waferloom::joined {

/// Gives blocks of host memory their offsets, such that those that live at the same time do not overlap.
class AddressPlan {
 public:
  /// `offset` is set by `assign`.
  void request(int64_t bytes, Interval life, int64_t& offset) { requests_.push_back({bytes, life, &offset}); }
  /// Returns the bytes that they take in all.
  int64_t assign();

 private:
  struct Request {
    int64_t bytes;
    Interval life;
    int64_t* offset;
  };
  std::vector<Request> requests_;
};

}  // namespace waferloom::joined
