#pragma once

#include <set>

#include "passes/pe/lanes.h"
#include "passes/pe/traffic.h"
#include "runtime/report/json.h"
#include "runtime/report/listing.h"

namespace waferloom {

/// The report's `routes` and `profiles`. Movements between the same two layouts share a route.
class RouteTable {
 public:
  RouteTable(const Program& program, const Wafer& wafer);

  int numberOf(const Listed& listed);
  const Json& routes() const { return routes_; }
  const Json& profiles() const { return profiles_; }

 private:
  /// With what one of its steps stands for, which the table leaves out so that more profiles are equal.
  std::pair<int, double> numberOf(const pe::Profile& profile);
  std::set<int> colorsOf(const Movement& movement) const;

  const Program& program_;
  const Wafer& wafer_;
  GridSize area_;
  pe::ReduceChoices reduces_;
  /// Absent on a wafer with too few colours for a compiled program.
  std::optional<pe::Lanes> lanes_;

  using Key = std::tuple<BufferType, BufferType, Shape, std::optional<ReduceAlgorithm>, std::set<int>, bool>;
  std::map<Key, int> routeNumbers_;
  std::map<std::vector<int>, int> profileNumbers_;
  Json routes_ = Json::array();
  Json profiles_ = Json::array();
};

}  // namespace waferloom
