#pragma once

#include <string>

#include "support/yaml.h"

namespace waferloom {

/// Markdown tables of every key, from the JSON Schema that config classes give. `root` is the name of the schema of the
/// whole among `definitions`; the choices among those follow it.
std::string referenceFrom(const Settings& definitions, const std::string& root);

}  // namespace waferloom
