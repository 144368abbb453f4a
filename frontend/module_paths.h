#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/program/executable.h"

namespace waferloom::csx {

/// Works out which module and line each recorded op belongs to, by the rules in frontend/scope.h.
class ModulePaths {
 public:
  std::string present() const { return scopes_.empty() ? "" : scopes_.back(); }
  void enter(std::string path) { scopes_.push_back(std::move(path)); }
  void leave();

  /// For the op being recorded. `call` has the module of a parameter that it reads, if any, and the caller's line.
  Origin attribute(Origin call);

 private:
  std::vector<std::string> scopes_;
  std::string lastParameterModule_;
  /// By autograd's counter as it stood at each forward op, which is just past the number of that op's backward node.
  std::map<uint64_t, Origin> forwardOps_;
};

}  // namespace waferloom::csx
