// The small changes by which annealing walks from one arrangement to the next.
#pragma once

#include "passes/placer/dice.h"
#include "passes/placer/packing.h"

namespace waferloom::placer {

class Mover {
 public:
  Mover(const Problem& problem, const Sizing& sizing, Dice& dice)
      : problem_(problem), sizing_(sizing), packer_(problem, sizing), dice_(dice) {}

  /// The kernels in their own order, in so many rows of about equal area.
  Arrangement start(int rows);
  /// `plan` is what `slots` pack to.
  void change(Arrangement& slots, const FloorPlan& plan);

 private:
  void reorder(Arrangement& slots);
  void restack(Arrangement& slots);
  void moveRowBreak(Arrangement& slots);
  void changeRowHeight(Arrangement& slots);
  /// Gives each row the height that it needs, and one of them what is left or lacking.
  void fitRows(Arrangement& slots);

  void pinSplit(Arrangement& slots, const FloorPlan& plan);
  /// Neighbouring slots: any few, or those that have one split now.
  std::span<Slot> someRun(Arrangement& slots, const FloorPlan& plan);
  /// A split that has some entries of `kept`, and makes a few of the run's kernels thin in a row of that height.
  Split promisingSplit(std::span<const Slot> run, const Split& kept, int rowHeight);

  const Problem& problem_;
  const Sizing& sizing_;
  Packer packer_;
  Dice& dice_;
};

}  // namespace waferloom::placer
