#include "trainer/step/model.h"

#include "support/text.h"

namespace waferloom {

bool matchesParameter(const std::vector<std::string>& globs, const std::string& name) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return matchesGlob(glob, name) || matchesGlob(glob, name.substr(name.find('.') + 1));
  });
}

}  // namespace waferloom
