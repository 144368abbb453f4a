// libFuzzer's entry. WAFERLOOM_READER names the reader, which writes into the working folder.
#include <spdlog/spdlog.h>

#include "support/error.h"
#include "tests/fuzz/readers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const waferloom::testing::Reader kReader = [] {
    spdlog::set_level(spdlog::level::off);
    const char* name = std::getenv("WAFERLOOM_READER");
    return waferloom::testing::readers().at(name != nullptr ? name : "");
  }();
  try {
    kReader({reinterpret_cast<const char*>(data), size}, ".");
  } catch (const waferloom::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is the right answer to most inputs.
  }
  return 0;
}
