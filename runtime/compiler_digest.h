#pragma once

namespace waferloom {

/// A hash of the sources of the dialects and the passes, made by the build.
const char* compilerDigest();

}  // namespace waferloom
