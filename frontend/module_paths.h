#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace waferloom::csx {

/// Works out which module each recorded op belongs to, by the rules in frontend/scope.h.
class ModulePaths {
 public:
  void enter(const std::string& name);
  void leave();

  /// For the op being recorded. `parameterModule` is that of a parameter that it reads, or empty.
  std::string attribute(const std::string& parameterModule);

 private:
  std::vector<std::string> scopes_;
  std::string lastParameterModule_;
  /// By autograd's counter as it stood at each forward op, which is just past the number of that op's backward node.
  std::map<uint64_t, std::string> forwardOps_;
};

}  // namespace waferloom::csx
