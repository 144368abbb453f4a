// What torchrun or srun tells a process through its environment. Reading it opens no socket.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace waferloom {

/// Gives a variable, unless that is unset or empty.
using Environment = std::function<std::optional<std::string>(const char* name)>;
std::optional<std::string> processVariable(const char* name);

struct Launch {
  int rank = 0;
  int ranks = 1;

  /// torchrun's variables come first, since srun may have started that. A batch script by itself is no launch.
  static Launch from(const Environment& environment = processVariable);
};

/// Where and how the ranks of a launch find each other.
struct MeetingPlace {
  static constexpr const char* kPatienceVariable = "WAFERLOOM_ARRIVAL_SECONDS";

  /// Of c10d's store.
  std::string host;
  int port = 0;
  /// torchrun runs the store itself. Else the first rank does.
  bool hasStore = false;
  /// Then nothing listens but on loopback.
  bool isOnOneHost = false;
  /// Keeps apart two jobs that have come upon the same port.
  std::string job;
  /// The network interface for Gloo, if the user names one.
  std::optional<std::string> interface;
  std::chrono::seconds patience{60};

  static MeetingPlace from(const Environment& environment = processVariable);
};

/// Of a list in Slurm's notation: "rack[2-3]-node[07-12,15],login" -> "rack2-node07".
std::string firstHostOf(std::string_view hosts);

}  // namespace waferloom
