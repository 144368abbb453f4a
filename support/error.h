#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace waferloom {

/// The exit statuses of the `waferloom` command.
enum class Status : unsigned char { Done = 0, RunFailed = 1, InvalidInput = 2, Unsupported = 3, DoesNotFit = 4 };

/// A failure that a user can act on. The message gives the place, the numbers and a way forward.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

template <typename... Args>
[[noreturn]] void fail(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(status, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace waferloom
