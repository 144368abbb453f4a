#pragma once

#include <map>
#include <string>

#include "support/error.h"

namespace CLI {
class App;
}

namespace waferloom {

/// `waferloom bench`.
class BenchCommand {
 public:
  explicit BenchCommand(CLI::App& app);
  /// Once the arguments have been parsed.
  Status run() const;

 private:
  std::string target_;
  /// By name, without the dashes. A switch has an empty value.
  std::map<std::string, std::string> flags_;
};

}  // namespace waferloom
