// How large a YAML file may be. The largest of Model Zoo's is under a fortieth of each, and about a third as deep.
#pragma once

#include <cstdint>
#include <string>

namespace waferloom {

inline constexpr int64_t kLargestYamlBytes = 1 << 20;
inline constexpr int64_t kDeepestYaml = 32;
inline constexpr int64_t kMostYamlValues = 100'000;
inline constexpr int64_t kMostYamlKeysPerMapping = 4096;

/// Refuses text whose depth, values or bytes pass the limits once each alias is written out, without doing that.
/// Throws the parser's exception for bad syntax.
void requireModestYaml(const std::string& text, const std::string& fileName);

}  // namespace waferloom
