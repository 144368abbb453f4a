#pragma once

#include <string>

namespace waferloom::csx {

/// As a `Scope`, for a caller that knows the module's whole path.
void enterModule(const std::string& path);
void leaveModule();

/// While it lives, recorded ops and their gradients belong to the module `name`, within any enclosing scope. Errors and
/// reports show that path. It does nothing on other devices.
///
/// Scopes are optional. An op that reads a parameter belongs to that parameter's module, and outside all scopes so do
/// the ops after it.
class Scope {
 public:
  explicit Scope(const std::string& name);
  ~Scope() { leaveModule(); }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
};

}  // namespace waferloom::csx
