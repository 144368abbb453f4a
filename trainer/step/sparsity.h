// What `sparsity:` says: which weights are masked, how many of their elements, and when the masks change.
#pragma once

#include "trainer/config/registry.h"

namespace waferloom {

/// A share that depends on the updates done, or on how often the masks have changed. It is float32, as in Model Zoo,
/// since the count of weights that are kept is truncated from it.
struct Level {
  std::function<float(int64_t step, int64_t changes)> at;
  bool isConstant = false;

  static Level constant(double share);
};

/// A level that is a formula of the step.
struct LevelConfig : Config {
  using Config::Config;
  virtual Level level() const = 0;
};

const Registry<LevelConfig>& levelRegistry();

/// Steps count from 0, which is before the first update of the weights.
struct MaskUpdateConfig : Config {
  using Config::Config;
  std::optional<int64_t> frequency =
      field("freq", types::integer(), kUnset, "Masks change every so many steps; by default 1");
  std::optional<int64_t> start =
      field("start", types::integer(0), kUnset, "From this step on; by default 0. Until then they are full");
  std::optional<int64_t> stop = field("stop", types::integer(), kUnset, "And before this one");
  std::optional<std::vector<int64_t>> steps =
      field("steps", types::listOf(types::integer(0)), kUnset, "Or else at exactly these steps");

  bool isDue(int64_t step) const;
  int64_t countBefore(int64_t step) const;

 protected:
  void check() override;
};

Type<Level> levelType();

struct SparsityConfig : Config {
  using Config::Config;
  std::string algorithm =
      field({"algorithm", "type"}, types::oneOf({"static", "gmp", "set", "rigl"}), "static",
            "Masks stay, or follow the largest weights, or drop and regrow at random or by gradient");
  Level level = field({"sparsity", "schedule"}, levelType(), kRequired, "The share of each tensor that is masked");
  std::string initMethod = field("init_method", types::oneOf({"random", "topk", "from_zeros", "checkerboard"}),
                                 "random", "How the first masks are chosen");
  std::optional<Keys> filter = field("param_filter", types::listOf(types::text()), kUnset,
                                     "Globs on names. By default, all matrices but embeddings, norms and `lm_head`");
  MaskUpdateConfig update = section<MaskUpdateConfig>("update", "When masks change; by default at every step");
  Level dropFraction = field("drop_fraction", levelType(), Derived{Level::constant(0.3), "0.3"},
                             "For `set` and `rigl`: the share of the kept weights that a change drops");
  std::optional<int64_t> inputGroups = field("balance_in_groups", types::integer(0), kUnset,
                                             "For `rigl`: each of this many groups of columns is equally sparse");
  std::optional<int64_t> outputGroups = field("balance_out_groups", types::integer(0), kUnset, "Likewise, of rows");

  bool isDynamic() const { return algorithm != "static"; }
  bool regrows() const { return algorithm == "set" || algorithm == "rigl"; }
  /// If so, it needs the gradients of masked weights too.
  bool regrowsByGradient() const { return algorithm == "rigl"; }
  int64_t groups() const { return std::max<int64_t>({1, inputGroups.value_or(0), outputGroups.value_or(0)}); }
  bool groupsColumns() const { return inputGroups.value_or(0) > 0; }
  bool selects(const std::string& name, int64_t rank) const;
  /// After `step` updates: the level that the masks were last given, from 0 to 1.
  float levelAfter(int64_t step) const;
  /// The lowest that it has, early or late. It takes no account of a run's length, on which no program may depend.
  float lowestLevel() const;

 protected:
  void check() override;
};

/// A number, one algorithm or a list of them.
Type<std::vector<SparsityConfig>> sparsityType();

}  // namespace waferloom
