#include "trainer/ranks/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "support/error.h"
#include "support/text.h"

namespace waferloom {
namespace {

/// `ask` is getsockname or getpeername.
std::string addressOf(int descriptor, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage = {};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> text = {};
  if (ask(descriptor, address, &size) == 0)
    getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

}  // namespace

bool isLoopback(const std::string& host) {
  in_addr address = {};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
  return host == "localhost" || host == "::1";
}

std::string hostName() {
  std::array<char, NI_MAXHOST> name = {};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<Route> routeTo(const std::string& host, int port) {
  const addrinfo wanted = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found); error != 0) {
    if (error == EAI_AGAIN) return std::nullopt;
    fail(Status::RunFailed, "cannot find the host '{}' of rank 0: {}; set MASTER_ADDR to its address", printable(host),
         gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  std::optional<Route> route;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    // Gloo needs all ranks in one family, so IPv4 is taken wherever there is any.
    if (route && each->ai_family != AF_INET) continue;
    const int descriptor = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0) continue;
    const timeval patience = {.tv_sec = 1};
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    const bool answers = connect(descriptor, each->ai_addr, each->ai_addrlen) == 0;
    if (answers) route = Route{addressOf(descriptor, getsockname), addressOf(descriptor, getpeername)};
    close(descriptor);
    if (answers && each->ai_family == AF_INET) break;
  }
  return route;
}

std::optional<int> bindToLoopback(int port) {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  // A restart need not wait for the connections of the run before it to expire.
  const int reuses = 1;
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuses, sizeof reuses);
  const sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (bind(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return descriptor;
  close(descriptor);
  return std::nullopt;
}

}  // namespace waferloom
