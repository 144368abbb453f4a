#pragma once

#include <functional>
#include <string>

namespace waferloom {

/// Rank 0 compiles the graph called `name`, and the others then find it in the cache. `compile` returns the
/// executable's digest, and ranks that have traced different graphs are refused.
void compileOnEachRank(const std::string& name, const std::function<std::string()>& compile);

}  // namespace waferloom
