// Data sets made of the samples of others.
#pragma once

#include "trainer/config/types.h"
#include "zoo/data/source.h"

namespace waferloom::zoo {

/// Rising ranges of fractions of the samples.
using Subset = std::vector<std::array<double, 2>>;

/// As in "0.0-0.5,0.7-1.0".
Type<Subset> subsetType();
/// The half-open ranges that it selects of `count` samples; without one, all.
std::vector<std::array<int64_t, 2>> rangesOf(const std::optional<Subset>& subset, int64_t count);
SourcePtr subsetOf(SourcePtr whole, const std::optional<Subset>& subset);

struct Ingredient {
  SourcePtr source;
  double weight = 1;
};

inline constexpr size_t kMostIngredients = 256;

/// Each source gets its share of the slots, and repeats to fill them. Without a seed a source's slots are adjacent;
/// with one they are interleaved, at a cost of a byte for each.
SourcePtr mixtureOf(std::vector<Ingredient> ingredients, std::optional<uint32_t> interleavingSeed);

}  // namespace waferloom::zoo
