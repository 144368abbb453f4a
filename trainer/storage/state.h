#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <variant>
#include <vector>

#include "support/yaml.h"

namespace waferloom {

/// What a checkpoint holds: a tree of mappings and lists, like a Python state dict. Its tensors are fetched only when
/// they are read, so a checkpoint of any size passes through memory one tensor at a time.
class State {
 public:
  struct Tensor {
    std::vector<int64_t> sizes;
    at::ScalarType type = at::kFloat;
    std::function<at::Tensor()> read;

    /// "float32 [4, 3]".
    std::string describe() const;
  };
  /// A leaf that is never opened, such as a pickle. It is an error only to need it.
  struct Opaque {
    std::string reason;
  };
  using List = std::vector<State>;
  using Entries = std::vector<std::pair<std::string, State>>;
  struct Map {
    Entries entries;
    /// Python tells the key 0 from "0", and an optimizer's state has the first kind.
    bool hasIntegerKeys = false;
  };

  /// An empty mapping.
  State() = default;
  explicit State(const Settings& plain);
  /// Refers to a host tensor, without copying it.
  explicit State(const at::Tensor& tensor);
  explicit State(Tensor tensor) : value_(std::move(tensor)) {}
  explicit State(Opaque opaque) : value_(std::move(opaque)) {}
  explicit State(List list) : value_(std::move(list)) {}
  explicit State(Map map) : value_(std::move(map)) {}

  /// Null if it is something else. A `Settings` is a number, a truth value, text or None.
  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&value_);
  }

  // What is not a mapping has no entries, and what is not a list no items.
  const Entries& entries() const;
  const List& items() const;
  const State* find(std::string_view key) const;
  void set(const std::string& key, State value);
  void eraseIf(const std::function<bool(const std::string& key)>& isUnwanted);

  /// Tensors become null, but for those without dimensions, which become numbers.
  Settings toSettings() const;
  /// For a leaf: its value, or a tensor's type and shape.
  std::string describe() const;

  /// Each leaf under its flat key: the keys and positions that lead to it, joined by dots.
  std::vector<std::pair<std::string, const State*>> leaves(const std::string& ownKey = "") const;

 private:
  std::variant<Map, List, Settings, Tensor, Opaque> value_ = Map{{}, false};
};

std::string joinKeys(const std::string& outer, const std::string& inner);

}  // namespace waferloom
