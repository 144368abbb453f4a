#include "support/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>

#include <cstdlib>

namespace waferloom {

size_t terminalColumns(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  winsize size = {};
  if ((kind != nullptr && std::string_view(kind) == "dumb") || ioctl(fileno(stream), TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::string inked(std::string_view text, Ink ink, std::FILE* stream) {
  const char* refusal = std::getenv("NO_COLOR");
  if ((refusal != nullptr && *refusal != '\0') || terminalColumns(stream) == 0) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", fmt::underlying(ink), text);
}

}  // namespace waferloom
