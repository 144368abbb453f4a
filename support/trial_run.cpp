#include "support/trial_run.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
#include <thread>

#include "support/error.h"

namespace waferloom {
namespace {

constexpr std::array kFatalSignals = {SIGPROF, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

/// Lies in memory that the child shares with its parent.
struct Refusal {
  Status status = Status::Done;
  std::array<char, 8192> message = {};
};

std::shared_ptr<Refusal> sharedRefusal() {
  void* memory = mmap(nullptr, sizeof(Refusal), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail(Status::RunFailed, "cannot map memory: {}", std::strerror(errno));
  return {new (memory) Refusal, [](Refusal* refusal) { munmap(refusal, sizeof(Refusal)); }};
}

void limitNewMemory() {
  constexpr rlim_t kMostNewBytes = 768 << 20;
  rlim_t mappedPages = 0;
  rlimit limit = {};
  if (!(std::ifstream("/proc/self/statm") >> mappedPages) || getrlimit(RLIMIT_AS, &limit) != 0) return;
  limit.rlim_cur = std::min(limit.rlim_cur, mappedPages * getpagesize() + kMostNewBytes);
  setrlimit(RLIMIT_AS, &limit);
}

[[noreturn]] void runAsChild(std::chrono::seconds patience, const std::function<void(const Heartbeat&)>& work,
                             Refusal& refusal) {
  // It shares the parent's locks, so it must not outlive it.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit noCoreDump = {};
  setrlimit(RLIMIT_CORE, &noCoreDump);
  limitNewMemory();
  for (const int signal : kFatalSignals) std::signal(signal, SIG_DFL);
  const Heartbeat heartbeat = [=] {
    const itimerval timer = {.it_interval = {}, .it_value = {.tv_sec = patience.count(), .tv_usec = 0}};
    setitimer(ITIMER_PROF, &timer, nullptr);
  };
  heartbeat();
  try {
    work(heartbeat);
  } catch (const Error& error) {
    std::string_view(error.what()).copy(refusal.message.data(), refusal.message.size() - 1);
    refusal.status = error.status();
  } catch (...) {
    std::abort();
  }
  std::_Exit(0);
}

int waitFor(pid_t child) {
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

TrialResult trialRun(std::chrono::seconds patience, const std::function<void(const Heartbeat&)>& work,
                     const std::function<bool()>& canStart) {
  constexpr int kCannotStart = EX_TEMPFAIL;
  const std::shared_ptr<Refusal> refusal = sharedRefusal();
  int status = 0;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const pid_t child = fork();
    if (child == 0 && !canStart()) std::_Exit(kCannotStart);
    if (child == 0) runAsChild(patience, work, *refusal);
    status = waitFor(child);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != kCannotStart) break;
  }
  if (refusal->status != Status::Done) throw Error(refusal->status, refusal->message.data());
  if (!WIFSIGNALED(status) || std::ranges::count(kFatalSignals, WTERMSIG(status)) == 0) return TrialResult::Harmless;
  return WTERMSIG(status) == SIGPROF ? TrialResult::Hangs : TrialResult::Crashes;
}

}  // namespace waferloom
