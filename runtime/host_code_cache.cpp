#include "runtime/host_code_cache.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>
#include <spdlog/spdlog.h>

#include "support/error.h"

namespace waferloom {

std::string HostCodeCache::keyOf(std::string_view description) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(description)), /*LowerCase=*/true);
}

bool HostCodeCache::has(const std::string& key) const {
  std::error_code ignored;
  return folder_ && exists(folder_->path() / key, ignored);
}

// A file is a digest of its key and its code, and then the code.
std::optional<std::string> HostCodeCache::load(const std::string& key) const {
  const std::optional<std::string> file = folder_ ? folder_->read(key) : std::nullopt;
  if (!file) return std::nullopt;
  if (std::string object = file->substr(std::min(key.size(), file->size())); file->starts_with(keyOf(key + object)))
    return object;
  spdlog::warn("{} cannot be read, and is replaced", (folder_->path() / key).string());
  return std::nullopt;
}

void HostCodeCache::save(const std::string& key, const std::string& object) const {
  try {
    if (folder_) folder_->write(key, keyOf(key + object) + object);
  } catch (const Error& error) {
    spdlog::debug("{}", error.what());
  }
}

}  // namespace waferloom
