#pragma once

#include <vector>

#include "ir/program/pe_program.h"
#include "ir/program/tiling.h"

namespace waferloom::pe {

/// One buffer, or one slice of it, as the lowering sees it: who holds which elements, and where in their memory.
/// Positions are those on the wafer.
class PlacedTensor {
 public:
  /// Elements that the same positions along an axis hold.
  struct Share {
    std::vector<Box> boxes;
    /// In ascending order. The PEs of one interval hold the same tile.
    std::vector<Interval> holders;
  };

  /// A buffer in external memory is held, whole, by the ports above `columns`. A part is found in its whole, but its
  /// boxes keep their own coordinates.
  PlacedTensor(const waferloom::Program& program, BufferId buffer, const Rectangle& columns,
               const std::optional<Slice>& slice = {}, int64_t iteration = 0, const Rounds& rounds = {});

  BufferId buffer() const { return buffer_; }
  const std::optional<FloatFormat>& half() const { return type_.half; }
  const Layout& layout() const { return tiling_.layout(); }
  bool isExternal() const { return !type_.layout; }
  const std::vector<Share>& shares(int axis) const { return shares_[axis]; }
  /// After a reduce, only the first holder of each share has its value.
  void keepFirstHolders(int axis);

  /// What instructions move it as. An i64 goes as two halves.
  Scalar scalar() const { return type_.element == ElementType::Bool ? Scalar::I8 : Scalar::F32; }
  int64_t waveletCount(const std::vector<Box>& boxes) const;
  /// Adds where the PE at `position` keeps the boxes' elements, each box in the tensor's row-major order.
  void appendRuns(std::vector<Span>& runs, const Position& position, const std::vector<Box>& boxes) const;

 private:
  int64_t partsPerElement() const { return waferloom::byteSize(type_.element) / byteSize(scalar()); }
  std::vector<Share> findShares(int axis, const Box& clip) const;

  BufferId buffer_;
  BufferType type_;
  Offsets offsets_;
  Tiling tiling_;
  int64_t slice_;
  int64_t slotStart_ = 0;
  std::array<std::vector<Share>, 2> shares_;
};

/// The parts that two lists of boxes have in common.
std::vector<Box> common(const std::vector<Box>& first, const std::vector<Box>& second);

}  // namespace waferloom::pe
