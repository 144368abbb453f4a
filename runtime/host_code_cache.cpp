#include "runtime/host_code_cache.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>
#include <spdlog/spdlog.h>

#include "support/error.h"
#include "support/files.h"

namespace waferloom {

std::string HostCodeCache::keyOf(std::string_view description) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(description)), /*LowerCase=*/true);
}

bool HostCodeCache::has(const std::string& key) const {
  std::error_code ignored;
  return folder_ && exists(*folder_ / key, ignored);
}

// A file is a digest of its key and its code, and then the code.
std::optional<std::string> HostCodeCache::load(const std::string& key) const {
  if (!folder_ || !has(key)) return std::nullopt;
  try {
    const std::string file = readFile(*folder_ / key);
    if (std::string object = file.substr(std::min(key.size(), file.size())); file.starts_with(keyOf(key + object)))
      return object;
  } catch (const Error& error) {
    spdlog::debug("{}", error.what());
  }
  spdlog::warn("{} cannot be read, and is replaced", (*folder_ / key).string());
  return std::nullopt;
}

void HostCodeCache::save(const std::string& key, const std::string& object) const {
  try {
    if (folder_) writeFile(*folder_ / key, keyOf(key + object) + object);
  } catch (const Error& error) {
    spdlog::debug("{}", error.what());
  }
}

}  // namespace waferloom
