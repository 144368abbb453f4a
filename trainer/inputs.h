// What a model takes. It gives batches their shapes where there is no data, and data is checked against it.
#pragma once

#include <optional>
#include <vector>

#include "trainer/step/tensors.h"

namespace waferloom {

/// For one input, or one row of a file. An image of 4096x4096x3 has about a third of this.
inline constexpr int64_t kMostValuesPerSample = int64_t{1} << 27;

/// A number from the model's config, with the key that it comes from.
struct Limit {
  int64_t value = 0;
  std::string key;
};

/// One dimension of a sample.
struct Extent {
  int64_t usual = 1;
  /// Data may choose an extent that has a name, the same for all with that name. Any other is always `usual`.
  std::string name;
  std::optional<Limit> largest;
};

struct Input {
  enum class Kind : unsigned char {
    /// Float32, and finite.
    Reals,
    /// Int32 from 0, and below `count` if there is one.
    Ids,
    /// Int32: 0 or 1.
    Mask,
    /// Int32 positions along the extent called "length".
    Positions,
    /// Float32 or int64, in whatever shape the data has: for a model that does not say what it takes.
    AsGiven,
  };

  std::string name;
  Kind kind = Kind::Reals;
  std::vector<Extent> shape;
  std::optional<Limit> count;
  bool isOptional = false;

  at::ScalarType type() const { return kind == Kind::Reals ? at::kFloat : at::kInt; }
};

using Inputs = std::vector<Input>;

/// Null if there is none of that name.
inline const Input* findInput(const Inputs& inputs, const std::string& name) {
  const auto input = std::ranges::find(inputs, name, &Input::name);
  return input == inputs.end() ? nullptr : &*input;
}

}  // namespace waferloom
