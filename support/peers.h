// What the runtime needs of the other processes of a run. trainer/ranks/ provides it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace waferloom {

/// One of `count` runs of nearly equal length into which something is cut. The last is never shorter than another.
struct Share {
  int64_t index = 0;
  int64_t count = 1;

  int64_t beginIn(int64_t total) const { return total * index / count; }
  int64_t endIn(int64_t total) const { return total * (index + 1) / count; }
};

/// How the processes' versions of a tensor become one.
enum class Merge : unsigned char {
  // Of float32.
  Sum,
  Max,
  /// Each process has written some elements, of any type, and left the others zero.
  Join,
  /// The first process's version counts.
  First,
};

using Bytes = std::span<std::byte>;

struct Contribution {
  Bytes bytes;
  Merge merge = Merge::Sum;
};

class Peers {
 public:
  virtual ~Peers() = default;

  /// This process's place among them.
  virtual Share share() const = 0;
  /// All of them call it with tensors of the same sizes, and get the same bytes back. `what` is for messages.
  virtual void merge(std::string_view what, std::span<const Contribution> contributions) = 0;
  /// Makes these tensors those of the first process. Only what differs is sent.
  virtual void adoptState(std::span<const Bytes> tensors) = 0;
  /// Likewise, but a batch that differs draws a warning.
  virtual void adoptBatch(std::span<const Bytes> tensors) = 0;
};

}  // namespace waferloom
