#pragma once

#include "ir/program/wafer.h"
#include "passes/pe/exchange.h"

namespace waferloom::pe {

bool hasEnoughColors(const Wafer& wafer);
void requireEnoughColors(const Wafer& wafer);

/// Deals colours and microthreads out to a program's movements, so that those which overlap in time share neither.
///
/// Collectives follow one another, so they share two colours. Spills have one. A gather that runs ahead, a spill that
/// lags and a stream in the background each get a lane if the program has one and the wafer can spare it. Streams take
/// what is left in turn. Movements that do share a lane wait for each other, which costs only time.
class Lanes {
 public:
  static constexpr std::array kCollectiveColors = {0, 1};

  Lanes(const waferloom::Program& program, const Wafer& wafer);

  ExchangeOptions take(const Movement& movement);
  /// All that it may be dealt.
  std::vector<ExchangeOptions> choicesFor(const Movement& movement) const;

 private:
  enum Kind : unsigned char { Collective, Spill, GatherAhead, LaggingSpill, Background, Stream };
  Kind kindOf(const Movement& movement) const;

  const waferloom::Program& program_;
  std::array<ExchangeOptions, Stream> lanes_;
  std::vector<ExchangeOptions> streams_;
  size_t streamCount_ = 0;
};

}  // namespace waferloom::pe
