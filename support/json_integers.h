// Integers from a file's JSON. The library would cast any number, so that 2.5 became 2 and 1e300 anything at all.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

namespace waferloom {

/// Throws `std::range_error` unless `value` is an integer in that range.
template <typename Json>
int64_t integerIn(const Json& value, int64_t least = INT64_MIN, int64_t most = INT64_MAX) {
  if (value.is_number_unsigned() ? std::in_range<int64_t>(value.template get<uint64_t>()) : value.is_number_integer())
    if (const int64_t integer = value; integer >= least && integer <= most) return integer;
  const std::string found = value.is_number() ? value.dump() : value.type_name();
  if (least == INT64_MIN && most == INT64_MAX) throw std::range_error(fmt::format("{} is no 64-bit integer", found));
  throw std::range_error(fmt::format("{} is no integer from {} to {}", found, least, most));
}

template <typename Json>
std::vector<int64_t> integersIn(const Json& list) {
  std::vector<int64_t> integers;
  for (const Json& item : list.template get_ref<const typename Json::array_t&>()) integers.push_back(integerIn(item));
  return integers;
}

}  // namespace waferloom
