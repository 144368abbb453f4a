// torchrun's store outlives a process, so it may hold the keys of an earlier command or attempt. Hence a handshake:
//
//   hello/R        rank R      a fresh token
//   invitation/R   rank 0      that token, and a fresh one of its own, under which all further keys lie
//   TOKEN/guest/R  rank R      its host
//   TOKEN/verdict  rank 0      every rank's host, or else who is missing
#include "trainer/ranks/rendezvous.h"

#include <c10/util/Logging.h>
#include <c10/util/ScopeExit.h>
#include <sched.h>
#include <spdlog/spdlog.h>

#include <future>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "support/signals.h"
#include "support/text.h"
#include "trainer/ranks/addresses.h"

namespace waferloom {
namespace {

using Gloo = c10d::ProcessGroupGloo;
using Record = nlohmann::json;

std::string freshToken() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}", source(), source());
}

class Rendezvous {
 public:
  Rendezvous(const Launch& launch, MeetingPlace place)
      : launch_(launch), place_(std::move(place)), deadline_(Clock::now() + place_.patience) {}

  Connections run() {
    openStore();
    const Record guests = launch_.rank == 0 ? receiveGuests() : visit();
    // Many hosts know their own name as a loopback address. The others have found a better one.
    if (launch_.rank == 0 && isLoopback(route_.local)) route_.local = guests.back().at("sees_first_at");
    Connections connections = {connect("work"), connect("pulse")};
    // Gloo counts milliseconds in an int here and there.
    connections.work->setTimeout(std::chrono::days(20));
    for (const Record& guest : guests) connections.hosts.push_back(guest.at("host"));
    return connections;
  }

  std::string where() const { return fmt::format("{}:{}", printable(place_.host), place_.port); }

 private:
  using Clock = std::chrono::steady_clock;

  /// Returns false if the time has run out.
  bool waitUntil(const std::function<bool()>& isDone) const {
    // Python would put a signal off until the wait is over.
    const StopSignals signals;
    for (; !isDone(); std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
      if (const std::optional<int> signal = StopSignals::received())
        throw Interrupted(*signal,
                          fmt::format("stopped by {} while the ranks were meeting", StopSignals::nameOf(*signal)));
      if (Clock::now() > deadline_) return false;
    }
    return true;
  }

  std::string lateness(const std::string& who) const {
    return fmt::format(
        "{} did not arrive at {} within {} s. See that every rank has started, has the same num_csx and can reach that "
        "address; to wait longer, set {}",
        who, where(), place_.patience.count(), MeetingPlace::kPatienceVariable);
  }

  void post(const std::string& key, const Record& record) const { store_->set(key, Record::to_cbor(record)); }
  /// Null while there is none.
  Record read(const std::string& key) const {
    return store_->check({key}) ? Record::from_cbor(store_->get(key)) : Record();
  }
  static std::string keyOf(std::string_view kind, int rank) { return fmt::format("{}/{}", kind, rank); }
  std::string inMeeting(std::string_view key) const { return fmt::format("{}/{}", meeting_, key); }
  Record ownRecord() const { return {{"host", hostName()}, {"sees_first_at", route_.remote}}; }

  c10::intrusive_ptr<c10d::TCPStore> serve(c10d::TCPStoreOptions options) const {
    options.isServer = true;
    // A script that uses torch.distributed itself has a store on this very port.
    options.multiTenant = true;
    if (place_.isOnOneHost) options.masterListenFd = bindToLoopback(place_.port);
    try {
      return c10::make_intrusive<c10d::TCPStore>(kLoopback, options);
    } catch (const c10::Error& error) {
      spdlog::debug("{}", error.what_without_backtrace());
      fail(Status::RunFailed, "rank 0 cannot listen on port {}; if another job has that, set MASTER_PORT to a free one",
           place_.port);
    }
  }

  void openStore() {
    const c10d::TCPStoreOptions options = {
        .port = static_cast<uint16_t>(place_.port), .waitWorkers = false, .timeout = place_.patience};
    c10::intrusive_ptr<c10d::TCPStore> store = launch_.rank == 0 && !place_.hasStore ? serve(options) : nullptr;
    std::optional<Route> route;
    if (!waitUntil([&] { return (route = routeTo(place_.host, place_.port)).has_value(); }))
      fail(Status::RunFailed, "{}",
           launch_.rank == 0 ? fmt::format("rank 0 does not reach itself at {}; set MASTER_ADDR to its host", where())
                             : lateness("rank 0"));
    route_ = route.value();
    if (!store) store = c10::make_intrusive<c10d::TCPStore>(route_.remote, options);
    store_ = c10::make_intrusive<c10d::PrefixStore>("waferloom" + place_.job, store);
  }

  Record receiveGuests() {
    meeting_ = freshToken();
    std::vector<Record> guests(launch_.ranks);
    guests.front() = ownRecord();
    std::vector<std::string> missing;
    waitUntil([&] {
      missing.clear();
      for (int rank = 1; rank < launch_.ranks; ++rank) {
        if (guests[rank].is_null()) guests[rank] = read(inMeeting(keyOf("guest", rank)));
        if (!guests[rank].is_null()) continue;
        missing.push_back(std::to_string(rank));
        post(keyOf("invitation", rank), {{"for", read(keyOf("hello", rank))}, {"to", meeting_}});
      }
      return missing.empty();
    });
    if (missing.empty()) {
      post(inMeeting("verdict"), guests);
      return guests;
    }
    const std::string message = lateness((missing.size() > 1 ? "ranks " : "rank ") + firstFew(missing));
    post(inMeeting("verdict"), message);
    // The store may end with this process, and the guests have yet to read that.
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    fail(Status::RunFailed, "{}", message);
  }

  Record visit() {
    const std::string token = freshToken();
    post(keyOf("hello", launch_.rank), token);
    Record invitation;
    const auto isInvited = [&] { return (invitation = read(keyOf("invitation", launch_.rank)))["for"] == token; };
    if (!waitUntil(isInvited)) fail(Status::RunFailed, "{}", lateness("rank 0"));
    meeting_ = invitation.at("to");
    post(inMeeting(keyOf("guest", launch_.rank)), ownRecord());

    // Rank 0 may have started later, and has the last word.
    deadline_ = Clock::now() + place_.patience + std::chrono::seconds(2);
    Record verdict;
    if (!waitUntil([&] { return !(verdict = read(inMeeting("verdict"))).is_null(); })) verdict = lateness("some rank");
    if (verdict.is_string()) fail(Status::RunFailed, "{}", verdict.get<std::string>());
    launch_.ranks = static_cast<int>(verdict.size());
    return verdict;
  }

  /// A device starts a thread that polls its sockets, and spins while a sender holds one. If waking up took the core
  /// from that very sender, each time would cost a whole time slice. So it inherits a policy under which it waits its
  /// turn.
  std::shared_ptr<gloo::transport::Device> makeDevice() const {
    const auto make = [&] {
      const sched_param priority = {};
      sched_setscheduler(0, SCHED_BATCH, &priority);
      if (place_.interface && !place_.isOnOneHost) return Gloo::createDeviceForInterface(*place_.interface);
      return Gloo::createDeviceForHostname(place_.isOnOneHost ? kLoopback : route_.local);
    };
    return std::async(std::launch::async, make).get();
  }

  c10::intrusive_ptr<c10d::Backend> connect(std::string_view purpose) const {
    const auto options = Gloo::Options::create(place_.patience);
    options->devices = {makeDevice()};
    return c10::make_intrusive<Gloo>(c10::make_intrusive<c10d::PrefixStore>(inMeeting(purpose), store_), launch_.rank,
                                     launch_.ranks, options);
  }

  Launch launch_;
  MeetingPlace place_;
  Clock::time_point deadline_;
  c10::intrusive_ptr<c10d::Store> store_;
  Route route_;
  std::string meeting_;
};

}  // namespace

std::string Connections::nameOf(size_t rank) const {
  return fmt::format("rank {} (on {})", rank, printable(hosts[rank]));
}

Connections connectRanks(const Launch& launch, const MeetingPlace& place) {
  // c10d warns, with a stack trace, of things that are harmless or that end in an error of ours.
  const int level = std::exchange(FLAGS_caffe2_log_level, c10::GLOG_FATAL);
  const auto restoreLevel = c10::make_scope_exit([&] { FLAGS_caffe2_log_level = level; });
  Rendezvous rendezvous(launch, place);
  try {
    return rendezvous.run();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    const std::string_view reason = error.what();
    fail(Status::RunFailed, "rank {} cannot connect to the others, who meet at {}: {}", launch.rank, rendezvous.where(),
         reason.substr(0, reason.find('\n')));
  }
}

}  // namespace waferloom
