#include "trainer/step/sparsity.h"

#include <cmath>
#include <numbers>
#include <ranges>
#include <set>

#include "support/arithmetic.h"
#include "support/text.h"
#include "trainer/step/model.h"

namespace waferloom {
namespace {

float narrowed(double value) { return static_cast<float>(value); }

Level ofStep(const std::function<float(float)>& formula) {
  return {[=](int64_t step, int64_t /*changes*/) { return formula(static_cast<float>(step)); }};
}

Level cycling(const std::vector<double>& shares) {
  return {[=](int64_t /*step*/, int64_t changes) { return static_cast<float>(shares[changes % std::ssize(shares)]); }};
}

Type<std::vector<double>> someShares() {
  return types::listOf(types::fraction()).where("not empty", [](const auto& shares) { return !shares.empty(); });
}

struct ConstantLevel : LevelConfig {
  using LevelConfig::LevelConfig;
  double value = field("value", types::fraction(), kRequired, "The share");
  Level level() const override { return Level::constant(value); }
};

struct CyclingLevel : LevelConfig {
  using LevelConfig::LevelConfig;
  std::vector<double> values = field("values", someShares(), kRequired, "One for each change of the masks, in turn");
  Level level() const override { return cycling(values); }
};

struct MovingLevel : LevelConfig {
  using LevelConfig::LevelConfig;
  double first = field("init", types::fraction(), kRequired, "The share at step 0");
};

struct LinearLevel : MovingLevel {
  using MovingLevel::MovingLevel;
  double slope = field("slope", types::number(), kRequired, "The rise for each step");
  Level level() const override {
    return ofStep([a = narrowed(first), b = narrowed(slope)](float step) { return a + step * b; });
  }
};

struct ExponentialLevel : MovingLevel {
  using MovingLevel::MovingLevel;
  double gamma = field("gamma", types::number(), kRequired, "Below 0, to approach `final`");
  double last = field("final", types::fraction(), 1, "The limit");
  Level level() const override {
    return ofStep([end = narrowed(last), gap = narrowed(last - first), rate = narrowed(gamma)](float step) {
      return end - gap * std::exp(step * rate);
    });
  }
};

struct PowerLevel : MovingLevel {
  using MovingLevel::MovingLevel;
  double beta = field("beta", types::nonNegative(), kRequired, "The factor for each step");
  Level level() const override {
    return ofStep([a = narrowed(first), b = narrowed(beta)](float step) { return a * std::pow(b, step); });
  }
};

struct CosineLevel : MovingLevel {
  using MovingLevel::MovingLevel;
  double halfPeriod = field("half_period", types::positive(), kRequired, "Steps from `init` to `minimum`");
  double lowest = field("minimum", types::fraction(), 0, "The share after those");
  Level level() const override {
    return ofStep([middle = narrowed((first + lowest) / 2), height = narrowed((first - lowest) / 2),
                   frequency = narrowed(std::numbers::pi / halfPeriod)](float step) {
      return height * std::cos(step * frequency) + middle;
    });
  }
};

}  // namespace

Level Level::constant(double share) { return {cycling({share}).at, /*isConstant=*/true}; }

const Registry<LevelConfig>& levelRegistry() {
  static const auto kRegistry = [] {
    Registry<LevelConfig> registry("sparsity schedule");
    registry.add<ConstantLevel>({"constant"}, "As a plain number");
    registry.add<CyclingLevel>({"cycling"}, "As a plain list");
    registry.add<LinearLevel>({"linear"}, "`init + slope * t`");
    registry.add<ExponentialLevel>({"exp"}, "`final - (final - init) * exp(gamma * t)`");
    registry.add<PowerLevel>({"power"}, "`init * beta^t`");
    registry.add<CosineLevel>({"cosine"}, "A cosine between `init` and `minimum`");
    return registry;
  }();
  return kRegistry;
}

Type<Level> levelType() {
  const auto formula = levelRegistry().taggedBy("type");
  const auto read = [formula](const YamlValue& given) {
    if (given.isMap()) return formula.read(given)->level();
    return given.isList() ? cycling(someShares().read(given)) : Level::constant(types::fraction().read(given));
  };
  return {
      read,
      {{"title", "0 to 1, a list of those, or a sparsity schedule"}, {"anyOf", {someShares().schema, formula.schema}}}};
}

bool MaskUpdateConfig::isDue(int64_t step) const { return countBefore(step + 1) > countBefore(step); }

int64_t MaskUpdateConfig::countBefore(int64_t step) const {
  if (steps)
    return std::ranges::count_if(std::set(steps->begin(), steps->end()), [&](int64_t due) { return due < step; });
  return ceilDiv(std::max<int64_t>(0, std::min(step, stop.value_or(step)) - start.value_or(0)), frequency.value_or(1));
}

void MaskUpdateConfig::check() {
  for (const char* key : {"freq", "start", "stop"})
    require(!steps || !given(key), {key, "steps"}, "cannot be combined with steps");
  require(!steps || !steps->empty(), {"steps"}, "is empty, so nothing would ever be masked");
  require(!stop || stop > start.value_or(0), {"stop", "start"}, "must be above start, or the masks never change");
}

bool SparsityConfig::selects(const std::string& name, int64_t rank) const {
  if (filter) return matchesParameter(*filter, name);
  const std::string lower = lowerCase(name);
  return rank >= 2 &&
         std::ranges::none_of(std::array{"embedding", "norm", "lm_head", "pe_helper", "position_embed_helper"},
                              [&](const char* part) { return lower.find(part) != std::string::npos; });
}

float SparsityConfig::levelAfter(int64_t step) const {
  const int64_t changes = update.countBefore(step + 1);
  if (changes == 0) return 0;
  const int64_t lastChange =
      *std::ranges::partition_point(std::views::iota(int64_t{0}, step + 1),
                                    [&](int64_t earlier) { return update.countBefore(earlier + 1) < changes; });
  const float share = level.at(lastChange, changes - 1);
  if (share < 0 || share >= 1)
    placeOf("sparsity")
        .warn(share < 0 ? "has fallen below 0, so nothing is masked"
                        : "has reached 1, so every weight is masked; give `update` a `stop`");
  return std::clamp(share, 0.0F, 1.0F);
}

float SparsityConfig::lowestLevel() const {
  if (!update.isDue(0)) return 0;
  constexpr int64_t kEveryStepUntil = 1024;
  const int64_t end = isDynamic() ? update.stop.value_or(1 << 24) : 1;
  float lowest = 1;
  for (int64_t step = 0; step < end; step += 1 + step / kEveryStepUntil)
    lowest = std::min(lowest, level.at(step, update.countBefore(step + 1) - 1));
  return std::max(lowest, 0.0F);
}

void SparsityConfig::check() {
  if (!isSound({"algorithm"})) return;
  const auto onlyFor = [&](const char* key, bool applies, const char* algorithms) {
    require(applies || !given(key) || given(key)->toSettings().empty(), {key},
            fmt::format("is only for {}", algorithms));
  };
  onlyFor("update", isDynamic(), "gmp, set and rigl");
  onlyFor("drop_fraction", regrows(), "set and rigl");
  for (const char* key : {"balance_in_groups", "balance_out_groups"}) onlyFor(key, algorithm == "rigl", "rigl");
  require(!groupsColumns() || outputGroups.value_or(0) == 0, {"balance_in_groups", "balance_out_groups"},
          "cannot be combined with balance_out_groups");
  if (!isSound({"sparsity"})) return;
  require(isDynamic() || (level.isConstant && level.at(0, 0) < 1), {"sparsity"},
          "must be a number below 1 for static masks; for a schedule, choose an algorithm");
  require(algorithm != "gmp" || !level.isConstant, {"sparsity"},
          "must be a schedule for gmp; for one level, use static");
  if (!isDynamic() && initMethod == "from_zeros") noteWithoutEffect({"sparsity"}, "with from_zeros");
  if (isSound({"update"}) && !update.isDue(0)) noteWithoutEffect({"init_method"}, "where the masks start full");
}

Type<std::vector<SparsityConfig>> sparsityType() {
  Type<SparsityConfig> algorithm = types::section<SparsityConfig>();
  algorithm.read = [](const YamlValue& given) {
    return readConfig<SparsityConfig>(given.isMap() ? given : given.mappingOf({{"sparsity", given}}));
  };
  algorithm.schema = {{"title", "a share or a section"}, {"anyOf", {algorithm.schema, types::belowOne().schema}}};
  return types::listOf(algorithm);
}

}  // namespace waferloom
