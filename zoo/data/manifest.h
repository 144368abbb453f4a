// `data_params.json`, which stands beside a folder's shards. docs/data.md has its format.
#pragma once

namespace waferloom::zoo {

inline constexpr const char* kManifestName = "data_params.json";
/// The key under which `data preprocess` lists what it wrote.
inline constexpr const char* kManifestKey = "waferloom";
inline constexpr int kManifestVersion = 1;

}  // namespace waferloom::zoo
