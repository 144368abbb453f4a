#include "support/shipped_files.h"

#include <dlfcn.h>
#include <link.h>

namespace waferloom {

std::optional<std::filesystem::path> shippedFolder() {
  static const char kWithinThisFile = 0;
  Dl_info ignored = {};
  link_map* file = nullptr;
  if (dladdr1(&kWithinThisFile, &ignored, reinterpret_cast<void**>(&file), RTLD_DL_LINKMAP) == 0) return std::nullopt;
  std::error_code error;
  // The program itself has no name here; the Python module has.
  const std::filesystem::path folder =
      std::filesystem::canonical(*file->l_name != '\0' ? file->l_name : "/proc/self/exe", error).parent_path();
  for (const std::filesystem::path& prefix : {folder, folder.parent_path()})
    if (is_directory(prefix / "share/waferloom", error)) return prefix / "share/waferloom";
  return std::nullopt;
}

}  // namespace waferloom
