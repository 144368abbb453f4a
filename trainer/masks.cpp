#include "trainer/masks.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "frontend/uniform.h"

namespace waferloom {
namespace {

/// A tensor as one row for each of the groups that are to be equally sparse.
class Grouping {
 public:
  Grouping(const SparsityConfig& config, const at::Tensor& like)
      : groups_(config.groups()), isTransposed_(config.groupsColumns()), sizes_(oriented(like).sizes().vec()) {}

  at::Tensor rowsOf(const at::Tensor& tensor) const { return oriented(tensor).reshape({groups_, -1}); }
  at::Tensor tensorOf(const at::Tensor& rows) const { return oriented(rows.reshape(sizes_)); }

 private:
  at::Tensor oriented(const at::Tensor& tensor) const { return isTransposed_ ? tensor.t() : tensor; }

  int64_t groups_;
  bool isTransposed_;
  std::vector<int64_t> sizes_;
};

int64_t keptOf(float count, float maskedShare) { return static_cast<int64_t>((1 - maskedShare) * count); }

at::Tensor largestIn(const at::Tensor& rows, int64_t count) {
  const auto [values, places] = rows.topk(std::min(count, rows.size(1)), 1, /*largest=*/true, /*sorted=*/false);
  return at::zeros_like(rows, at::kBool).scatter_(1, places, true);
}

at::Tensor keepLargest(const SparsityConfig& config, const at::Tensor& scores, float level) {
  const Grouping grouping(config, scores);
  const at::Tensor rows = grouping.rowsOf(scores);
  return grouping.tensorOf(largestIn(rows, keptOf(static_cast<float>(rows.size(1)), level)));
}

/// Evenly spaced along a row, and shifted from each row to the next.
at::Tensor checkerboard(const at::Tensor& weight, float level) {
  constexpr double kSlack = 1e-5;
  const double density = 1.0 - level;
  if (density == 0) return at::zeros_like(weight, at::kBool);
  const int64_t columns = weight.size(-1);
  const auto period = columns + static_cast<int64_t>(std::ceil(static_cast<double>(columns) / density + kSlack)) - 1;
  const auto shift = static_cast<int64_t>(std::floor(1 / density - kSlack));
  at::Tensor places = at::arange(columns);
  if (weight.dim() == 2) places = (places + at::arange(weight.size(0)).unsqueeze(1) * shift) % period;
  const auto keptBefore = [&](const at::Tensor& place) { return (place.to(at::kFloat) * density + kSlack).floor(); };
  return (keptBefore(places + 1) != keptBefore(places)).expand_as(weight);
}

}  // namespace

at::Tensor firstMask(const SparsityConfig& config, int64_t step, const at::Tensor& weight, uint64_t key) {
  if (config.update.countBefore(step + 1) == 0) return at::ones_like(weight, at::kBool);
  if (config.initMethod == "from_zeros") {
    if (weight.all().item<bool>()) config.placeOf("init_method").warn("a weight has no zeros, so its mask starts full");
    return weight != 0;
  }
  if (config.initMethod == "checkerboard") return checkerboard(weight, config.levelAfter(step));
  return keepLargest(config, config.initMethod == "topk" ? weight.abs() : csx::uniform(weight.sizes(), at::kCPU, key),
                     config.levelAfter(step));
}

at::Tensor nextMask(const SparsityConfig& config, int64_t step, const at::Tensor& weight, const at::Tensor& mask,
                    const at::Tensor& gradient, uint64_t key) {
  if (!config.regrows()) return keepLargest(config, weight.abs(), config.levelAfter(step));
  const int64_t dropsBefore = config.update.countBefore(step) - config.update.countBefore(1);
  const float dropped = std::clamp(config.dropFraction.at(step, dropsBefore), 0.0F, 1.0F);
  const int64_t groupSize = weight.numel() / config.groups();
  const int64_t wanted = keptOf(static_cast<float>(groupSize), config.levelAfter(step));
  const float keptInGroup = mask.sum().item<float>() / static_cast<float>(config.groups());
  const int64_t staying = std::min(wanted, keptOf(keptInGroup, dropped));

  const Grouping grouping(config, weight);
  const at::Tensor kept = largestIn(grouping.rowsOf(weight.abs()), staying);
  const at::Tensor scores = config.regrowsByGradient() ? gradient.abs() : csx::uniform(weight.sizes(), at::kCPU, key);
  return grouping.tensorOf(kept | largestIn(grouping.rowsOf(scores).masked_fill(kept, -1), wanted - staying));
}

double levelOf(const at::Tensor& mask) {
  return 1 - mask.count_nonzero().item<double>() / static_cast<double>(mask.numel());
}

}  // namespace waferloom
