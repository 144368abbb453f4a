#include "trainer/ranks/launch.h"

#include <cstdlib>
#include <limits>

#include "support/error.h"
#include "support/text.h"
#include "trainer/ranks/addresses.h"

namespace waferloom {
namespace {

constexpr int kMostRanks = 1 << 20;

std::optional<int> numberIn(const Environment& environment, const char* name, int lowest, int highest) {
  const std::optional<std::string> text = environment(name);
  if (!text) return std::nullopt;
  const std::optional<int64_t> number = parseInteger(trimmed(*text));
  if (!number || *number < lowest || *number > highest)
    fail(Status::InvalidInput, "the environment variable {} must be a whole number from {} to {}, and is '{}'", name,
         lowest, highest, printable(*text));
  return static_cast<int>(*number);
}

bool isByTorchrun(const Environment& environment) { return environment("WORLD_SIZE") && environment("RANK"); }

/// Another for each step, and below those that Linux hands out by itself.
int portOfSlurmStep(const Environment& environment) {
  constexpr int kFirstPort = 20'000;
  constexpr int kPorts = 12'000;
  constexpr int kPortsPerJob = 7;
  const auto id = [&](const char* name) {
    return std::abs(parseInteger(environment(name).value_or("")).value_or(0) % kPorts);
  };
  return kFirstPort + static_cast<int>((id("SLURM_JOB_ID") * kPortsPerJob + id("SLURM_STEP_ID")) % kPorts);
}

}  // namespace

std::optional<std::string> processVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

Launch Launch::from(const Environment& environment) {
  const auto read = [&](const char* rankName, const char* countName) {
    const int ranks = numberIn(environment, countName, 1, kMostRanks).value_or(1);
    return Launch{numberIn(environment, rankName, 0, ranks - 1).value_or(0), ranks};
  };
  if (isByTorchrun(environment)) return read("RANK", "WORLD_SIZE");
  if (!environment("SLURM_PROCID")) return {};
  if (environment("SLURM_STEP_NUM_TASKS")) return read("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  // A batch script has SLURM_NTASKS too, and counts as task 0, but is in no step.
  const bool isInStep = environment("SLURM_STEP_ID") || environment("SLURM_PROCID") != "0";
  return isInStep ? read("SLURM_PROCID", "SLURM_NTASKS") : Launch();
}

MeetingPlace MeetingPlace::from(const Environment& environment) {
  const auto either = [&](const char* first, const char* second) {
    return environment(first) ? environment(first) : environment(second);
  };
  const std::optional<std::string> nodes = either("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST");
  const std::optional<int> port = numberIn(environment, "MASTER_PORT", 1, std::numeric_limits<uint16_t>::max());

  MeetingPlace place;
  place.host = environment("MASTER_ADDR").value_or(firstHostOf(nodes.value_or("")));
  place.port = port.value_or(portOfSlurmStep(environment));
  place.hasStore = isByTorchrun(environment) && environment("TORCHELASTIC_USE_AGENT_STORE") == "True";
  place.isOnOneHost = isLoopback(place.host) ||
                      (isByTorchrun(environment) ? environment("LOCAL_WORLD_SIZE") == environment("WORLD_SIZE")
                                                 : either("SLURM_STEP_NUM_NODES", "SLURM_NNODES") == "1");
  if (place.isOnOneHost && !place.hasStore) place.host = kLoopback;
  if (place.host.empty() || (!port && !environment("SLURM_JOB_ID")))
    fail(Status::InvalidInput,
         "the environment asks for several ranks, but not where they meet; set MASTER_ADDR to the host of rank 0, and "
         "MASTER_PORT to a free port there");
  if (!isByTorchrun(environment))
    place.job = environment("SLURM_JOB_ID").value_or("") + "." + environment("SLURM_STEP_ID").value_or("");
  place.interface = environment("GLOO_SOCKET_IFNAME");
  constexpr int kSecondsOfDay = 24 * 60 * 60;
  if (const std::optional<int> seconds = numberIn(environment, kPatienceVariable, 1, kSecondsOfDay))
    place.patience = std::chrono::seconds(*seconds);
  return place;
}

std::string firstHostOf(std::string_view hosts) {
  std::string host;
  bool isInRange = false;
  bool isPastFirst = false;
  for (const char letter : hosts) {
    if (letter == ',' && !isInRange) break;
    if (letter == '[' || letter == ']') {
      isInRange = letter == '[';
      isPastFirst = false;
    } else if (isInRange && (letter == ',' || letter == '-')) {
      isPastFirst = true;
    } else if (!isPastFirst) {
      host += letter;
    }
  }
  return host;
}

}  // namespace waferloom
