#pragma once

#include <llvm/ADT/DenseMap.h>

#include <limits>
#include <map>
#include <unordered_map>

#include "passes/cost/cycles.h"
#include "passes/grid/conversions.h"

namespace waferloom {

/// Numbers the distinct buffer types, so that the layout search compares integers and prices each movement once.
class PriceList {
 public:
  using TypeId = uint32_t;
  static constexpr TypeId kUnknown = std::numeric_limits<TypeId>::max();

  explicit PriceList(const Wafer& wafer) : wafer_(wafer) {}

  TypeId idOf(const BufferType& type) {
    const auto [entry, isNew] = ids_.try_emplace(type, types_.size());
    if (isNew) types_.emplace_back(&entry->first, type.slotBytes());
    return entry->second;
  }
  const BufferType& type(TypeId id) const { return *types_[id].first; }
  int64_t bytes(TypeId id) const { return types_[id].second; }

  struct Price {
    double cycles = 0;
    bool canRunAhead = false;
  };

  /// Each slice pays the latency again, and a short one cannot use the cheapest reduce.
  Price price(TypeId source, TypeId destination, int64_t slices = 1) {
    const auto [entry, isNew] = prices_.try_emplace({pairOf(source, destination), slices});
    const BufferType& from = type(source);
    const BufferType& to = type(destination);
    if (!isNew || holdsAlready(from, to)) return entry->second;
    const auto count = static_cast<double>(slices);
    const bool gathers = from.layout && !from.layout->partial() && to.layout && keepsOneAxis(*from.layout, *to.layout);
    return entry->second = {.cycles = count * movementCost(wafer_, from, to, std::nullopt, 1 / count).total(),
                            .canRunAhead = gathers};
  }
  double cycles(TypeId source, TypeId destination) { return price(source, destination).cycles; }

  TypeId landing(TypeId firstUse) {
    const auto [entry, isNew] = resting_.try_emplace(pairOf(kUnknown, firstUse));
    if (isNew) {
      BufferType landed = type(firstUse);
      landed.layout = landingLayout(landed);
      entry->second = idOf(landed);
    }
    return entry->second;
  }

  TypeId resting(TypeId produced, TypeId firstUse) {
    if (!type(produced).layout.value().partial()) return produced;
    const auto [entry, isNew] = resting_.try_emplace(pairOf(produced, firstUse));
    if (isNew) {
      BufferType reduced = type(produced);
      reduced.layout = restingLayout(reduced, firstUse == kUnknown ? std::nullopt : type(firstUse).layout);
      entry->second = idOf(reduced);
    }
    return entry->second;
  }

 private:
  static bool holdsAlready(const BufferType& held, const BufferType& needed) {
    return held.layout && needed.layout && held.layout->covers(*needed.layout, held.shape);
  }
  static uint64_t pairOf(TypeId high, TypeId low) { return uint64_t{high} << 32U | low; }

  const Wafer& wafer_;
  std::map<BufferType, TypeId> ids_;
  std::vector<std::pair<const BufferType*, int64_t>> types_;
  llvm::DenseMap<std::pair<uint64_t, int64_t>, Price> prices_;
  std::unordered_map<uint64_t, TypeId> resting_;
};

}  // namespace waferloom
