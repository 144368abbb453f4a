#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>

#include "ir/program/layout.h"

namespace waferloom::csx {

class Recorder;

/// What a csx storage holds in place of bytes. Views share the cell. While ops are recorded, its value is one of the
/// graph, which the recorder keeps; between recordings it is a tensor in external memory.
struct Cell {
  enum class Holds : unsigned char {
    Nothing,
    /// In `hostData`, or once `producer` has run. Under compile_only it is only promised.
    Value,
    /// It was written in a recording that did not store it.
    LostValue,
  };
  Holds holds = Holds::Nothing;
  /// From the slowest dimension to the fastest. Both are set by the first use.
  Shape shape;
  at::ScalarType type = at::kFloat;

  /// The bytes in external memory, which programs change in place.
  at::Tensor hostData;
  /// Ops outside any step that have written to it, and have not run yet.
  std::shared_ptr<Recorder> producer;
  /// No tensor has this storage any more.
  bool isReleased = false;

  /// Set if the storage is a trainer's state.
  std::string stateName;
  /// Likewise, or if it is a cast of such state.
  std::string module;

  /// Gives a cell that holds nothing the shape and type that suit a tensor over it.
  void adopt(const at::Tensor& tensor);
  /// Allocates `hostData` if need be.
  const at::Tensor& room();
};
using CellPtr = std::shared_ptr<Cell>;

/// By the address alone, since pickling makes a second storage out of that.
inline const CellPtr& cellOf(const at::Tensor& tensor) { return *static_cast<const CellPtr*>(tensor.storage().data()); }

inline bool fillsItsStorage(const at::Tensor& tensor) {
  return tensor.is_non_overlapping_and_dense() && tensor.nbytes() == tensor.storage().nbytes();
}

}  // namespace waferloom::csx
