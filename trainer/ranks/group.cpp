#include "trainer/ranks/group.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/ScopeExit.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/random.h"

namespace waferloom {

RankGroup::RankGroup(Connections connections) : connections_(std::move(connections)), watchdog_(connections_) {}

void RankGroup::communicate(const std::function<void(c10d::Backend&)>& use) {
  if (!loss_) try {
      const Watchdog::Arming arming(watchdog_);
      use(*connections_.work);
    } catch (const std::exception& error) {
      spdlog::debug("{}", error.what());
      loss_ = watchdog_.explainLoss();
    }
  if (loss_) fail(Status::RunFailed, "{}", *loss_);
}

template <typename Item>
std::vector<Item> RankGroup::gatherItems(std::vector<Item> own) {
  const auto asTensor = [](std::vector<Item>& items) {
    return at::from_blob(items.data(), {static_cast<int64_t>(items.size() * sizeof(Item))}, at::kByte);
  };
  std::vector<Item> all(own.size() * connections_.hosts.size());
  at::Tensor input = asTensor(own);
  at::Tensor output = asTensor(all);
  communicate([&](c10d::Backend& group) { group._allgather_base(output, input)->wait(); });
  return all;
}

// In CBOR, since JSON takes neither NaN nor a path that is not UTF-8.
std::vector<Settings> RankGroup::gather(const Settings& own) {
  std::vector<uint8_t> bytes = Settings::to_cbor(own);
  const std::vector<int64_t> sizes = gatherItems<int64_t>({std::ssize(bytes)});
  const int64_t longest = std::ranges::max(sizes);
  bytes.resize(longest);
  const std::vector<uint8_t> padded = gatherItems(std::move(bytes));
  std::vector<Settings> all;
  for (auto first = padded.begin(); const int64_t size : sizes) {
    all.push_back(Settings::from_cbor(first, first + size));
    first += longest;
  }
  return all;
}

std::vector<Settings> RankGroup::compareNotes(const std::vector<Answer>& answers, const Settings& own) {
  failedDepth_ = std::ranges::min(answers, {}, &Answer::depth).depth;
  return gather(own);
}

int64_t RankGroup::callRoll(std::string_view what, int64_t value, uint64_t shape) {
  const uint64_t place = random::keyFor(shape, what);
  const std::vector<Answer> answers = gatherItems<Answer>({{place, value, depth_}});
  const auto isAstray = [&](const Answer& answer) { return answer.place != answers.front().place; };
  const size_t failed = std::ranges::find(answers, kFailed, &Answer::place) - answers.begin();
  const size_t astray = std::ranges::find_if(answers, isAstray) - answers.begin();
  if (astray == answers.size()) return std::ranges::max(answers, {}, &Answer::value).value;

  const std::vector<Settings> notes = compareNotes(answers, what);
  if (failed < answers.size())
    fail(static_cast<Status>(answers[failed].value), "{} has failed: {}", nameOf(failed),
         notes[failed].get<std::string>());
  if (notes[astray] == notes.front())
    fail(Status::InvalidInput,
         "{} and rank 0 have tensors of different sizes in {}; give all the same model and data, and samples of one "
         "shape",
         nameOf(astray), notes.front().get<std::string>());
  fail(Status::InvalidInput, "{} is at {}, and rank 0 at {}; every rank must make the same calls, in the same order",
       nameOf(astray), notes[astray].get<std::string>(), notes.front().get<std::string>());
}

void RankGroup::announce(const std::exception& failure) {
  const auto* ours = dynamic_cast<const Error*>(&failure);
  const Status status = ours != nullptr ? ours->status() : Status::RunFailed;
  // What follows may be a stack trace, which the rank shows by itself.
  const std::string_view message = failure.what();
  try {
    compareNotes(gatherItems<Answer>({{kFailed, static_cast<int64_t>(status), depth_}}),
                 message.substr(0, message.find('\n')));
  } catch (const Error& error) {
    spdlog::debug("{}", error.what());
  }
}

void RankGroup::together(const std::function<void()>& body) {
  const Watchdog::Arming arming(watchdog_);
  ++depth_;
  const auto leave = c10::make_scope_exit([&] {
    --depth_;
    if (failedDepth_ > depth_ || depth_ == 0) failedDepth_.reset();
  });
  if (depth_ == 1) failedDepth_.reset();
  try {
    body();
    callRoll("the end of a call");
  } catch (const std::exception& failure) {
    if (!failedDepth_) announce(failure);
    throw;
  }
}

}  // namespace waferloom
