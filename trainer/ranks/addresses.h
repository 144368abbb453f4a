// Which addresses c10d and Gloo are to use. No data passes through here.
#pragma once

#include <optional>
#include <string>

namespace waferloom {

inline constexpr const char* kLoopback = "127.0.0.1";

/// By its spelling alone: a host's own name may stand for loopback there, and for a real address elsewhere.
bool isLoopback(const std::string& host);
std::string hostName();

/// The two ends of a connection, as numbers.
struct Route {
  std::string local;
  std::string remote;
};
/// Connects, and hangs up at once. Absent if nothing answers within a second or so; fails if there is no such host.
std::optional<Route> routeTo(const std::string& host, int port);

/// A socket that is bound to loopback alone, which c10d's store cannot make by itself. Absent if the port is taken.
std::optional<int> bindToLoopback(int port);

}  // namespace waferloom
