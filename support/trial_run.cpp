#include "support/trial_run.h"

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
#include <thread>

namespace waferloom {
namespace {

constexpr std::array kFatalSignals = {SIGPROF, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

[[noreturn]] void runAsChild(std::chrono::seconds patience, const std::function<void(const Heartbeat&)>& work) {
  // It shares the parent's locks, so it must not outlive it.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit noCoreDump = {};
  setrlimit(RLIMIT_CORE, &noCoreDump);
  for (const int signal : kFatalSignals) std::signal(signal, SIG_DFL);
  const Heartbeat heartbeat = [=] {
    const itimerval timer = {.it_interval = {}, .it_value = {.tv_sec = patience.count(), .tv_usec = 0}};
    setitimer(ITIMER_PROF, &timer, nullptr);
  };
  heartbeat();
  try {
    work(heartbeat);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the parent meets the same exception when it does the work itself.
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
  int status = 0;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const pid_t child = fork();
    if (child == 0 && !canStart()) std::_Exit(kCannotStart);
    if (child == 0) runAsChild(patience, work);
    status = waitFor(child);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != kCannotStart) break;
  }
  if (!WIFSIGNALED(status) || std::ranges::count(kFatalSignals, WTERMSIG(status)) == 0) return TrialResult::Harmless;
  return WTERMSIG(status) == SIGPROF ? TrialResult::Hangs : TrialResult::Crashes;
}

}  // namespace waferloom
