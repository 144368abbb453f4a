#include "passes/grid/layout_reason.h"

#include <fmt/format.h>

#include <cmath>

#include "ir/program/einsum.h"
#include "support/text.h"

namespace waferloom {

std::string explainLayout(const PricedLayout& chosen, const std::optional<PricedLayout>& runnerUp, int64_t candidates) {
  if (!runnerUp) return "the only split";
  const auto letters = [&](int axis) {
    const AxisLayout& along = runnerUp->placement.axes[axis];
    return along.isSplit() ? lettersOf(along.dims) : "-";
  };
  const std::string rival = fmt::format("x {}, y {}", letters(kX), letters(kY));
  const auto more = [&](double PricedLayout::* part) { return (*runnerUp).*part - chosen.*part; };
  const std::array<std::pair<double, std::string_view>, 3> causes = {
      {{more(&PricedLayout::computeCycles), "compute"},
       {more(&PricedLayout::streamCycles), "streaming"},
       {more(&PricedLayout::movementCycles), "movement"}}};
  double cycles = 0;
  for (const auto& [extra, cause] : causes) cycles += extra;
  const double penalty = more(&PricedLayout::sramPenalty);

  if (cycles + penalty <= -1)
    return fmt::format("the search of {} splits ended before it could move to {}", candidates, rival);
  if (cycles + penalty < 1) return fmt::format("best of {}; {} is as good", candidates, rival);
  if (penalty > cycles) return fmt::format("best of {}; {} takes more SRAM", candidates, rival);
  return fmt::format("best of {}; {} adds {} cycles a round, mostly {}", candidates, rival,
                     withCommas(std::llround(cycles)), std::ranges::max(causes).second);
}

}  // namespace waferloom
