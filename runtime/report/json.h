#pragma once

#include <nlohmann/json.hpp>

namespace waferloom {

using Json = nlohmann::ordered_json;

/// Builds an object whose keys are all new. An ordered object copies its values when it grows, and a large model's
/// report has a million, so this one has its room from the start.
class Fields {
 public:
  explicit Fields(size_t room) { object().reserve(room); }

  template <typename Value>
  Fields& add(const char* key, Value&& value) {
    object().emplace_back(key, std::forward<Value>(value));
    return *this;
  }
  Json take() { return std::move(json_); }

 private:
  Json::object_t& object() { return json_.get_ref<Json::object_t&>(); }

  Json json_ = Json::object();
};

/// On one line. Bytes that are not UTF-8 are replaced.
inline std::string toLine(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace waferloom
