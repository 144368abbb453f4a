#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/program/layout.h"

namespace waferloom {

/// How the dimensions of an op's tensors relate: "ac,cb->ab" is a matrix product. Letter `a` is dimension 0 of the
/// iteration space. An input that lacks a dimension is broadcast along it; an output that lacks one combines over it.
/// Layouts, costs and memory all derive from this.
struct Einsum {
  std::vector<Dims> inputs;
  std::vector<Dims> outputs;

  static std::optional<Einsum> parse(std::string_view text);
  std::string toString() const;

  int rank() const;
  /// The inputs' subscripts, then the outputs'.
  std::vector<Dims> subscripts() const;
  /// Whether an output lacks a dimension.
  bool combines(size_t output) const { return std::ssize(outputs[output]) < rank(); }
  bool combinesAny() const;

  /// Why tensors of these shapes, inputs first, cannot be related this way. Empty if they can.
  std::string mismatch(const std::vector<Shape>& shapes) const;
  /// The iteration space of tensors that match.
  Shape extents(const std::vector<Shape>& shapes) const;

  auto operator<=>(const Einsum&) const = default;
};

/// "ac" for dimensions 0 and 2.
std::string lettersOf(const Dims& dims);

}  // namespace waferloom
