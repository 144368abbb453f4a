#include "trainer/ranks/ranks.h"

#include <crc32c/crc32c.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "support/random.h"
#include "support/text.h"
#include "trainer/ranks/addresses.h"
#include "trainer/ranks/buckets.h"
#include "trainer/ranks/group.h"

namespace waferloom {
namespace {

/// Those that this process may run on.
std::vector<int> ownCores() {
  cpu_set_t allowed = {};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core)
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  return cores;
}

/// As "optimizer.lr is 0.1 against 0.01". A key that is missing counts as null.
void addDifferences(const std::string& key, const Settings& own, const Settings& first,
                    std::vector<std::string>& differences) {
  const auto below = [&](const std::string& name) { return key.empty() ? name : key + "." + name; };
  if (own.is_object() && first.is_object()) {
    Settings either = first;
    either.update(own);
    for (const auto& [name, ignored] : either.items())
      addDifferences(below(name), own.value(name, Settings()), first.value(name, Settings()), differences);
  } else if (own.is_array() && first.is_array() && own.size() == first.size()) {
    for (size_t i = 0; i < own.size(); ++i) addDifferences(below(std::to_string(i)), own[i], first[i], differences);
  } else if (own != first && toJsonText(own) != toJsonText(first)) {
    const auto shown = [](const Settings& value) { return value.is_null() ? "unset" : toJsonText(value); };
    differences.push_back(fmt::format("{} is {} against {}", key, shown(own), shown(first)));
  }
}

}  // namespace

Ranks::Ranks() = default;
Ranks::~Ranks() = default;

Ranks& Ranks::ofProcess() {
  // Never destroyed: Gloo would wait for work that a lost rank has left undone.
  static auto* const kRanks = new Ranks;
  return *kRanks;
}

Ranks& Ranks::join(int64_t wafers) {
  Ranks& ranks = ofProcess();
  if (ranks.hasJoined_) return ranks;
  const Launch launch = Launch::from();
  if (launch.rank >= wafers) {
    const std::string notice =
        fmt::format("Rank {} of {} is not needed, since the run has {} wafer{} (num_csx), and exits", launch.rank,
                    launch.ranks, wafers, wafers > 1 ? "s" : "");
    fmt::print("{}\n", notice);
    std::fflush(stdout);
    throw Dismissed(notice);
  }
  if (const int count = static_cast<int>(std::min<int64_t>(launch.ranks, wafers)); count > 1)
    ranks.connect({launch.rank, count}, wafers);
  ranks.hasJoined_ = true;
  return ranks;
}

void Ranks::connect(const Launch& launch, int64_t wafers) {
  const MeetingPlace place = MeetingPlace::from();
  spdlog::info("Waiting for {} more rank(s) at {}:{}", launch.ranks - 1, printable(place.host), place.port);
  if (place.interface && place.isOnOneHost) spdlog::info("GLOO_SOCKET_IFNAME has no effect on one host");
  Connections connections = connectRanks(launch, place);
  share_ = {launch.rank, std::ssize(connections.hosts)};
  const std::set<std::string> hosts(connections.hosts.begin(), connections.hosts.end());
  group_ = std::make_unique<RankGroup>(std::move(connections));
  // A loader's forked worker has no such thread to stop.
  static const pid_t kOwner = getpid();
  std::atexit([] {
    if (getpid() == kOwner) ofProcess().group_->stopWatching();
  });

  requireSame("launch", {{"num_csx", wafers}});
  const std::vector<int> cores = ownCores();
  const Settings seat = {hostName(), cores};
  if (const int64_t neighbours = std::ranges::count(group_->gather(seat), seat); neighbours > 1)
    threadShare_ = static_cast<int>(std::max<int64_t>(1, std::ssize(cores) / neighbours));
  spdlog::info("{} ranks on {} share {} wafers, over Gloo{}", share_.count, firstFew({hosts.begin(), hosts.end()}),
               wafers, place.isOnOneHost ? " on loopback" : ", which has no authentication");
}

void Ranks::together(const std::function<void()>& body) { group_ ? group_->together(body) : body(); }

void Ranks::firstRankFirst(std::string_view what, const std::function<void()>& body) {
  if (isFirst()) body();
  waitForAll(what);
  if (!isFirst()) body();
}

Settings Ranks::fromFirst(std::string_view what, const std::function<Settings()>& decide) {
  Settings decision = isFirst() ? decide() : Settings();
  if (!group_) return decision;
  waitForAll(what);
  return group_->gather(decision).front();
}

int64_t Ranks::highest(std::string_view what, int64_t value) { return group_ ? group_->callRoll(what, value) : value; }

void Ranks::requireSame(std::string_view what, const Settings& settings) {
  if (!group_) return;
  waitForAll(fmt::format("the check of the {}", what));
  const std::vector<Settings> all = group_->gather(settings);
  for (size_t rank = 1; rank < all.size(); ++rank) {
    std::vector<std::string> differences;
    addDifferences("", all[rank], all.front(), differences);
    if (!differences.empty())
      fail(Status::InvalidInput, "the {} of {} differs from that of rank 0: {}. Give every rank the same", what,
           group_->nameOf(rank), firstFew(differences));
  }
}

void Ranks::merge(std::string_view what, std::span<const Contribution> contributions) {
  if (!group_) return;
  uint64_t shape = 0;
  for (const auto& [bytes, how] : contributions)
    shape = random::bits(random::bits(shape, bytes.size()), static_cast<uint64_t>(how));
  group_->callRoll(what, 0, shape);
  group_->communicate([&](c10d::Backend& group) { mergeInBuckets(group, contributions); });
}

void Ranks::merge(std::string_view what, Merge how, const std::vector<at::Tensor>& tensors) {
  withBytesOf(tensors, [&](std::span<const Bytes> all) {
    std::vector<Contribution> contributions;
    for (const Bytes bytes : all) contributions.push_back({bytes, how});
    merge(what, contributions);
  });
}

size_t Ranks::adopt(std::string_view what, std::span<const Bytes> tensors) {
  if (!group_) return 0;
  Settings checksums = Settings::array();
  for (const Bytes bytes : tensors)
    checksums.push_back(crc32c::Crc32c(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
  group_->callRoll(what, 0, tensors.size());
  const std::vector<Settings> all = group_->gather(checksums);
  const auto other = std::ranges::find_if(all, [&](const Settings& each) { return each != all.front(); });
  if (other == all.end()) return 0;
  std::vector<Contribution> differing;
  for (size_t i = 0; i < tensors.size(); ++i)
    if (std::ranges::any_of(all, [&](const Settings& each) { return each[i] != all.front()[i]; }))
      differing.push_back({tensors[i], Merge::First});
  spdlog::debug("{} tensor(s) of {} differ among the ranks, and are taken from rank 0", differing.size(), what);
  merge(what, differing);
  return other - all.begin();
}

void Ranks::adoptBatch(std::span<const Bytes> tensors) {
  if (const size_t rank = adopt("a batch", tensors); rank > 0 && !std::exchange(hasWarnedOfBatch_, true))
    spdlog::warn(
        "The batch of {} is not that of rank 0, and is dropped. Give every rank the same whole batches, which they "
        "divide by themselves: do not shard the data, and seed what draws it",
        group_->nameOf(rank));
}

void withBytesOf(const std::vector<at::Tensor>& tensors, const std::function<void(std::span<const Bytes>)>& use) {
  std::vector<at::Tensor> dense;
  std::vector<Bytes> bytes;
  for (const at::Tensor& tensor : tensors) {
    dense.push_back(tensor.contiguous());
    bytes.emplace_back(static_cast<std::byte*>(dense.back().data_ptr()), tensor.nbytes());
  }
  use(bytes);
  for (size_t i = 0; i < tensors.size(); ++i)
    if (!dense[i].is_same(tensors[i])) tensors[i].copy_(dense[i]);
}

}  // namespace waferloom
