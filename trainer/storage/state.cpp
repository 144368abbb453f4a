#include "trainer/storage/state.h"

#include <fmt/ranges.h>

#include "support/text.h"
#include "trainer/storage/tensor_types.h"

namespace waferloom {

std::string joinKeys(const std::string& outer, const std::string& inner) {
  return outer.empty() ? inner : outer + "." + inner;
}

std::string State::Tensor::describe() const {
  const TensorType* known = findTensorType(&TensorType::scalar, type);
  return fmt::format("{} {}", known != nullptr ? known->name : c10::toString(type), sizes);
}

State::State(const Settings& plain) {
  if (plain.is_object()) {
    for (const auto& [key, value] : plain.items()) set(key, State(value));
  } else if (plain.is_array()) {
    value_.emplace<List>(plain.begin(), plain.end());
  } else {
    value_.emplace<Settings>(plain);
  }
}

State::State(const at::Tensor& tensor)
    : value_(Tensor{tensor.sizes().vec(), tensor.scalar_type(), [tensor] { return tensor; }}) {}

const State::Entries& State::entries() const {
  static const Entries kNone;
  return as<Map>() != nullptr ? as<Map>()->entries : kNone;
}

const State::List& State::items() const {
  static const List kNone;
  return as<List>() != nullptr ? *as<List>() : kNone;
}

const State* State::find(std::string_view key) const {
  const auto entry = std::ranges::find(entries(), key, &Entries::value_type::first);
  return entry == entries().end() ? nullptr : &entry->second;
}

void State::set(const std::string& key, State value) {
  eraseIf([&](const std::string& other) { return other == key; });
  std::get<Map>(value_).entries.emplace_back(key, std::move(value));
}

void State::eraseIf(const std::function<bool(const std::string&)>& isUnwanted) {
  std::erase_if(std::get<Map>(value_).entries, [&](const auto& entry) { return isUnwanted(entry.first); });
}

Settings State::toSettings() const {
  if (const auto* plain = as<Settings>()) return *plain;
  if (const auto* tensor = as<Tensor>(); tensor != nullptr && tensor->sizes.empty()) {
    const at::Scalar number = tensor->read().item();
    return number.isFloatingPoint() ? Settings(number.toDouble()) : Settings(number.toLong());
  }
  Settings plain;
  if (as<Map>() != nullptr) plain = Settings::object();
  if (as<List>() != nullptr) plain = Settings::array();
  for (const auto& [key, value] : entries()) plain[key] = value.toSettings();
  for (const State& item : items()) plain.push_back(item.toSettings());
  return plain;
}

std::string State::describe() const {
  if (const auto* opaque = as<Opaque>()) return printable(opaque->reason);
  if (const auto* tensor = as<Tensor>(); tensor != nullptr && !tensor->sizes.empty()) return tensor->describe();
  if (as<Map>() != nullptr || as<List>() != nullptr) return as<Map>() != nullptr ? "a mapping" : "a list";
  const Settings plain = toSettings();
  if (plain.is_number_float()) return fmt::to_string(plain.get<double>());
  return toJsonText(plain);
}

std::vector<std::pair<std::string, const State*>> State::leaves(const std::string& ownKey) const {
  if (as<Map>() == nullptr && as<List>() == nullptr) return {{ownKey, this}};
  std::vector<std::pair<std::string, const State*>> found;
  const auto add = [&](const std::string& key, const State& child) {
    std::ranges::move(child.leaves(joinKeys(ownKey, key)), std::back_inserter(found));
  };
  for (const auto& [key, value] : entries()) add(key, value);
  for (size_t i = 0; i < items().size(); ++i) add(std::to_string(i), items()[i]);
  return found;
}

}  // namespace waferloom
