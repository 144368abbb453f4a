#include "tools/place_command.h"

#include <spdlog/stopwatch.h>

#include <nlohmann/json.hpp>

#include "passes/placer/placer.h"
#include "simulator/engine_options.h"
#include "simulator/host_threads.h"
#include "support/files.h"
#include "support/text.h"
#include "tools/contest/score.h"

namespace waferloom {
namespace {

/// An iteration takes time in proportion to the graph, so this keeps the search about equally long.
int64_t defaultIterations(const placer::Problem& problem, bool hasTimeLimit) {
  if (hasTimeLimit) return std::numeric_limits<int64_t>::max();
  constexpr int64_t kWork = 500'000'000;
  constexpr int64_t kWorkOfAnyIteration = 40;
  return kWork / (kWorkOfAnyIteration + std::ssize(problem.kernels) + std::ssize(problem.wires));
}

void requireDistinct(const std::vector<std::optional<std::string>>& files) {
  std::set<std::filesystem::path> seen;
  for (const std::optional<std::string>& file : files)
    if (std::error_code ignored; file && !seen.insert(std::filesystem::weakly_canonical(*file, ignored)).second)
      fail(Status::InvalidInput, "{} is named twice, and would be overwritten; choose another file", *file);
}

void printScore(const contest::KernelGraph& graph, const contest::Score& score) {
  const placer::Problem& problem = graph.problem;
  int64_t area = 0;
  for (const placer::Spot& spot : score.plan) area += spot.variant.area();
  fmt::print("Legal      {} kernels on {} of the {}x{} grid; peak memory {:.2f} of {}\n", score.plan.size(),
             fmt::format("{:.1f}%", 100.0 * static_cast<double>(area) / problem.width / problem.height), problem.width,
             problem.height, score.peakMemory, graph.memoryLimit);
  fmt::print("Score      {} = {} x time {} + {} x wire length {} + {} x {} adapters\n", score.total,
             problem.weights.time, score.figures.time, problem.weights.wireLength, score.figures.wireLength,
             problem.weights.adapter, score.figures.adapters);
}

}  // namespace

PlaceCommand::PlaceCommand(CLI::App& app)
    : command_(app.add_subcommand("place", "Place a kernel graph of the ISPD 2020 contest, or score a placement")) {
  command_->footer("Example: waferloom place small_resnet.kgraph -o small.paint --svg small.svg");
  command_->add_option("graph", graph_, "The kernels and their wires")->type_name("FILE.kgraph")->required();
  CLI::Option* scoring =
      command_->add_option("--score", scored_, "Check and score this placement instead")->type_name("FILE.paint");
  command_->add_option("-o,--output", output_, "Write the placement")->type_name("FILE.paint")->excludes(scoring);
  command_->add_option("--svg", svg_, "Write the floor plan")->type_name("FILE");
  command_->add_option("--iterations", iterations_, "Arrangements to try (default: what takes two cores 5 to 25 s)")
      ->type_name("N")
      ->excludes(scoring);
  command_->add_option("--seed", seed_, "With the iterations it decides the result (default: 0)")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber.description(""))
      ->excludes(scoring);
  command_
      ->add_option("--time_limit,--time-limit", timeLimitSeconds_,
                   "Search for so many seconds of host time, unless --iterations ends first")
      ->type_name("S")
      ->excludes(scoring);
  command_->add_option("--threads", threads_, "The result does not depend on it (default: all cores)")
      ->type_name("N")
      ->check(CLI::Range(1, int{EngineOptions::kMostThreads}).description(""))
      ->excludes(scoring);
  command_->add_flag("--json", printsJson_, "Print the figures as one object");
}

Status PlaceCommand::run() const {
  if (!output_ && !scored_)
    fail(Status::InvalidInput, "give -o FILE.paint to place {}, or --score FILE.paint to score a placement", graph_);
  if (iterations_.value_or(1) < 1) fail(Status::InvalidInput, "--iterations must be at least 1, not {}", *iterations_);
  if (const double seconds = timeLimitSeconds_.value_or(1); seconds <= 0 || !std::isfinite(seconds))
    fail(Status::InvalidInput, "--time_limit must be above 0 seconds and finite, not {}", *timeLimitSeconds_);
  requireDistinct({graph_, output_, scored_, svg_});
  const spdlog::stopwatch clock;
  const contest::KernelGraph graph = contest::readKernelGraph(graph_);

  const placer::SearchOptions options = {
      seed_, iterations_.value_or(defaultIterations(graph.problem, timeLimitSeconds_.has_value())), timeLimitSeconds_};
  placer::Result found;
  if (output_) HostThreads(threads_).execute([&] { found = placer::place(graph.problem, options); });
  const contest::Painting painting = output_ ? paintingOf(graph, found.plan) : readPainting(graph, *scored_);
  const contest::Score score = scoreOf(graph, painting);
  if (output_) writeFile(*output_, toPaintText(graph, painting));
  if (svg_) writeFile(*svg_, toSvg(graph, score, std::filesystem::path(graph_).filename().string()));

  const double seconds = clock.elapsed().count();
  if (printsJson_) {
    nlohmann::ordered_json figures = {{"version", 1},
                                      {"score", score.total},
                                      {"time", score.figures.time},
                                      {"wire_length", score.figures.wireLength},
                                      {"adapters", score.figures.adapters},
                                      {"peak_memory", score.peakMemory}};
    if (output_)
      figures.update({{"time_bound", found.timeBound}, {"cut_short", found.wasCutShort}, {"host_seconds", seconds}});
    fmt::print("{}\n", figures.dump());
    return Status::Done;
  }
  printScore(graph, score);
  if (output_)
    fmt::print("Search     {} of host time, {}; no placement has a time below {}\n", formatSeconds(seconds),
               found.wasCutShort ? "paced by --time_limit, and so not repeatable"
                                 : fmt::format("--iterations {} --seed {}", options.iterations, options.seed),
               found.timeBound);
  for (const std::optional<std::string>& file : {output_, svg_})
    if (file) fmt::print("Wrote {}\n", printable(*file));
  return Status::Done;
}

}  // namespace waferloom
