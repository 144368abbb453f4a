#include "runtime/pe_census.h"

#include <oneapi/tbb/task_arena.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include <bit>
#include <mutex>

#include "ir/program/pe_verify.h"
#include "passes/pe/pieces.h"
#include "support/error.h"
#include "support/parallel_for.h"
#include "support/text.h"

namespace waferloom {
namespace {

class PeTally {
 public:
  explicit PeTally(size_t pieceCount) : pieceCount_(pieceCount) {}

  void add(const pe::Program& piece, double uses) {
    const std::scoped_lock lock(mutex_);
    census_.routes += std::ssize(piece.routes);
    census_.codes += std::ssize(piece.codes);
    census_.waveletHops += uses * waveletHopsOf(piece);
    for (const pe::Route& route : piece.routes) {
      census_.colors.insert(route.color);
      for (const auto& [xs, ys] : route.pes) {
        if (ys.begin == pe::kPortRow) ports_.add(route);
        if (ys.last() != pe::kPortRow) pes_.add(route);
      }
    }
    constexpr double kSecondsBetweenLines = 30;
    if (++census_.pieces; clock_.elapsed().count() < kSecondsBetweenLines) return;
    clock_.reset();
    spdlog::info("  Lowered {} of {} pieces", withCommas(census_.pieces),
                 withCommas(static_cast<int64_t>(pieceCount_)));
  }

  PeCensus finish() && {
    census_.inputQueues = std::max(std::ssize(pes_.received), std::ssize(ports_.received));
    census_.outputQueues = std::max(std::ssize(pes_.sent), std::ssize(ports_.sent));
    return std::move(census_);
  }

 private:
  /// A core has a queue for each colour on its ramp.
  struct RampColors {
    std::set<int> received;
    std::set<int> sent;

    void add(const pe::Route& route) {
      if (route.outputs() & bitOf(pe::Ramp)) received.insert(route.color);
      if (route.inputs() & bitOf(pe::Ramp)) sent.insert(route.color);
    }
  };

  size_t pieceCount_;
  std::mutex mutex_;
  PeCensus census_;
  RampColors pes_;
  RampColors ports_;
  spdlog::stopwatch clock_;
};

}  // namespace

double waveletHopsOf(const pe::Program& piece) {
  double hops = 0;
  for (const pe::Route& route : piece.routes) {
    int64_t routers = 0;
    for (const auto& [xs, ys] : route.pes) routers += xs.size() * ys.size();
    for (const pe::RouteStep& step : route.steps)
      hops += static_cast<double>(routers * step.wavelets.value() *
                                  std::popcount<pe::Directions>(step.to & ~bitOf(pe::Ramp)));
  }
  return hops;
}

PeCensus verifyAsPe(const Program& program, const Wafer& wafer, std::optional<int> threads) {
  pe::verify(pe::kernelsOf(program), wafer);
  const std::vector<pe::Piece> pieces = pe::piecesOf(program, wafer);
  PeTally tally(pieces.size());
  tbb::task_arena(threads.value_or(int{tbb::task_arena::automatic})).execute([&] {
    parallelFor(
        std::ssize(pieces),
        [&](size_t index) {
          pe::Program piece = pieces[index].lower(wafer);
          tally.add(piece, pieces[index].uses);
          pe::verifyPiece(std::move(piece), wafer);
        },
        Dealing::OneAtATime);
  });
  PeCensus census = std::move(tally).finish();
  if (census.inputQueues > std::ssize(wafer.inputQueueWords) ||
      census.outputQueues > std::ssize(wafer.outputQueueWords))
    fail(Status::RunFailed, "internal error: '{}' needs {} input and {} output queues, and {} has {} and {}",
         program.name, census.inputQueues, census.outputQueues, wafer.name, wafer.inputQueueWords.size(),
         wafer.outputQueueWords.size());
  return census;
}

}  // namespace waferloom
