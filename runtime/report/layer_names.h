#pragma once

#include <map>
#include <set>
#include <string>

#include "ir/program/layout.h"

namespace waferloom {

/// For each module's path, the shapes of the weights that it multiplies by.
using WeightShapes = std::map<std::string, std::set<Shape>>;

/// Gives numbered siblings one name if all the weights below them are alike: "layers.*.ffn", or "layers.{0,2-5}.ffn"
/// where other siblings differ. A lone layer gets the star too, so that models of any depth compare.
std::map<std::string, std::string> foldLayerNames(const WeightShapes& modules);

}  // namespace waferloom
