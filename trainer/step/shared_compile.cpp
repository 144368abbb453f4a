#include "trainer/step/shared_compile.h"

#include <nlohmann/json.hpp>

#include "trainer/ranks/ranks.h"

namespace waferloom {

void compileOnEachRank(const std::string& name, const std::function<std::string()>& compile) {
  Ranks& ranks = Ranks::ofProcess();
  const std::string what = fmt::format("the compile of '{}'", name);
  std::string digest;
  ranks.firstRankFirst(what, [&] { digest = compile(); });
  const bool differs = ranks.fromFirst(what, [&] { return digest; }) != digest;
  if (const int64_t rank = ranks.highest(what, differs ? ranks.share().index : 0); rank > 0)
    fail(Status::InvalidInput,
         "rank {} has traced another '{}' graph than rank 0. Give every rank the same model, optimizer, wafer and "
         "version of waferloom, and any script at the same path",
         rank, name);
}

}  // namespace waferloom
