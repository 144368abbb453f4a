#include "runtime/compile_cache.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>
#include <mlir/IR/BuiltinOps.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "ir/program/executable_file.h"
#include "runtime/compiler_digest.h"

namespace waferloom {
namespace {

std::string describe(const CompileOptions& options) {
  const auto& [wafer, grid, sramPressure, sramHeadroomBytes, spillPrice, microBatch, batchSize, wafers, weightUses,
               strategy, stages] = options;
  std::string text =
      fmt::format("{}{} {} {} {} {} {} {} {} {} {}\n", describeValues(wafer), grid ? toString(*grid) : "any",
                  sramPressure, sramHeadroomBytes, spillPrice, fmt::underlying(microBatch.mode), microBatch.size,
                  microBatch.explored.begin, microBatch.explored.end, batchSize.value_or(0), wafers);
  text += fmt::format("{} {}\n", strategy ? toString(*strategy) : "auto", stages.value_or(0));
  for (const auto& [name, use] : weightUses) text += fmt::format("{} {} {}\n", name, use.nonzeroShare, use.routedShare);
  return text;
}

std::string digestOf(mlir::ModuleOp graph, const CompileOptions& options, int64_t batchesPerStep) {
  std::string source =
      fmt::format("{} {} {}\n{}", WAFERLOOM_VERSION, compilerDigest(), batchesPerStep, describe(options));
  llvm::raw_string_ostream stream(source);
  graph.print(stream, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(source)), /*LowerCase=*/true);
}

}  // namespace

CacheEntry::CacheEntry(const std::filesystem::path& folder, const std::string& name, mlir::ModuleOp graph,
                       const CompileOptions& options, int64_t batchesPerStep)
    : digest_(digestOf(graph, options, batchesPerStep)),
      entries_(folder / "entries"),
      entry_(entries_.path() / (digest_ + ".wlx")),
      latest_(folder / (name + ".wlx")) {}

std::optional<Executable> CacheEntry::load() const {
  std::error_code ignored;
  if (!exists(entry_, ignored)) {
    if (exists(latest_, ignored))
      spdlog::info("{} is for another graph, wafer, options or version; it stays in the cache", latest_.string());
    return std::nullopt;
  }
  const std::optional<std::string> bytes = entries_.read(entry_.filename());
  if (!bytes) return std::nullopt;
  try {
    if (Executable saved = decodeExecutable(*bytes, entry_.string()); saved.sourceDigest == digest_) {
      markLatest();
      return saved;
    }
  } catch (const Error& error) {
    spdlog::debug("{}", error.what());
  }
  spdlog::warn("{} cannot be read, and is replaced", entry_.string());
  return std::nullopt;
}

void CacheEntry::save(Executable& executable) const {
  executable.sourceDigest = digest_;
  if (entries_.write(entry_.filename(), encodeExecutable(executable))) markLatest();
}

void CacheEntry::forgetLatest() const {
  std::error_code ignored;
  remove(latest_, ignored);
}

/// The link is only a convenience, so a folder that is read-only, or that has no links, still serves.
void CacheEntry::markLatest() const {
  const std::filesystem::path draft = fmt::format("{}.{}.part", latest_.string(), getpid());
  std::error_code error;
  create_symlink(entry_.lexically_relative(latest_.parent_path()), draft, error);
  if (!error) rename(draft, latest_, error);
  if (error) remove(draft, error);
}

}  // namespace waferloom
