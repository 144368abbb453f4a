#include "runtime/report/views/stage_table.h"

#include <fmt/format.h>

#include <ranges>

#include "runtime/report/views/reading.h"
#include "support/text.h"

namespace waferloom {
namespace {

constexpr size_t kStageLetters = 52;

char markOf(size_t stage) {
  constexpr std::string_view kMarks = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return kMarks[stage % kMarks.size()];
}

/// "model.layers.3.attention.dense" -> "layers.3.attention": the layer's number tells stages apart.
std::string aroundItsNumber(const std::string& module, size_t mostLetters) {
  if (module.size() <= mostLetters) return module;
  std::vector<std::string> parts;
  for (const auto part : std::views::split(module, '.')) parts.emplace_back(part.begin(), part.end());
  auto part = std::find_if(parts.begin() + 1, parts.end(), [](const auto& each) { return parseInteger(each); });
  if (part == parts.end()) return shortened(parts.back(), mostLetters);
  std::string name = *std::prev(part) + "." + *part;
  for (++part; part != parts.end() && name.size() + 1 + part->size() <= mostLetters; ++part) name += "." + *part;
  return shortened(name, mostLetters);
}

}  // namespace

Rectangle rectangleOf(const Json& owner) {
  const Json& given = owner.at("rectangle");
  return {{given.at("x").get<int32_t>(), given.at("y").get<int32_t>()},
          {given.at("width").get<int32_t>(), given.at("height").get<int32_t>()}};
}

std::string nameOfStage(const Json& stage, size_t mostLetters) {
  const std::string first = stage.at("first_module");
  const std::string last = stage.at("last_module");
  if (first == last) return first.empty() ? "(outside any module)" : shortened(first, mostLetters);
  constexpr std::string_view kTo = " to ";
  const size_t each = (mostLetters - kTo.size()) / 2;
  const std::string from = aroundItsNumber(first, each);
  const std::string to = aroundItsNumber(last, each);
  return from == to ? from : fmt::format("{}{}{}", from, kTo, to);
}

std::string describeStages(const Json& report) {
  const Json& pipeline = report.at("pipeline");
  const Json& wafer = report.at("wafer");
  const size_t stages = pipeline.at("stages").size();
  return fmt::format("{} stage{}; {} PEs are active, {} of the wafer; the bubble takes {} of the flow", stages,
                     stages == 1 ? "" : "s", withCommas(report.at("pes_used")),
                     formatShare(report.at("pes_used").get<double>() / wafer.at("width").get<double>() /
                                 wafer.at("height").get<double>()),
                     formatShare(pipeline.at("bubble")));
}

std::string describeBottleneck(const Json& report) {
  const size_t number = report.at("pipeline").at("bottleneck");
  const Json& stage = report.at("pipeline").at("stages").at(number);
  return fmt::format("the bottleneck is stage {} ({}), at {} samples/sec", number, nameOfStage(stage, kStageLetters),
                     formatRate(stage.at("samples_per_second")));
}

std::vector<std::string> tabulateStages(const Json& report) {
  static constexpr const char* kRow = "{:>5}  {:<{}}  {:>9}  {:>10}  {:>10}  {:>12}  {:>9}  {:>4}{}";
  const Json& pipeline = report.at("pipeline");
  std::vector<std::string> lines = {
      fmt::format(kRow, "", "", kStageLetters, "PEs", "active", "compute", "transmission", "in flight", "SRAM", "")};
  for (size_t number = 0; number < pipeline.at("stages").size(); ++number) {
    const Json& stage = pipeline.at("stages").at(number);
    const auto rate = [&](const char* key) { return stage.at(key).is_null() ? "-" : formatRate(stage.at(key)); };
    lines.push_back(fmt::format(kRow,
                                number < 10 ? fmt::to_string(number) : fmt::format("{} {}", markOf(number), number),
                                nameOfStage(stage, kStageLetters), kStageLetters, toString(rectangleOf(stage).size),
                                withCommas(stage.at("active_pes")), rate("compute_samples_per_second"),
                                rate("transmission_samples_per_second"), stage.at("in_flight").get<int64_t>(),
                                formatShare(stage.at("peak_bytes_per_pe").get<double>() /
                                            report.at("sram").at("limit_bytes_per_pe").get<double>()),
                                pipeline.at("bottleneck") == number ? "  bottleneck" : ""));
  }
  return lines;
}

std::vector<std::string> drawStages(const Json& report) {
  constexpr GridSize kMostCells = {64, 24};
  const Rectangle all = rectangleOf(report);
  const GridSize cells = {std::clamp<int64_t>(all.size[kX], 1, kMostCells[kX]),
                          std::clamp<int64_t>(all.size[kY], 1, kMostCells[kY])};
  std::vector<std::string> lines(cells[kY], std::string(cells[kX], '.'));
  for (size_t number = 0; const Json& stage : report.at("pipeline").at("stages")) {
    const Rectangle rectangle = rectangleOf(stage);
    const auto middleOf = [&](int64_t cell, int axis) {
      return all.origin[axis] + (2 * cell + 1) * all.size[axis] / (2 * cells[axis]);
    };
    for (int64_t row = 0; row < cells[kY]; ++row)
      for (int64_t column = 0; column < cells[kX]; ++column)
        if (rectangle.encloses({{middleOf(column, kX), middleOf(row, kY)}})) lines[row][column] = markOf(number);
    ++number;
  }
  return lines;
}

}  // namespace waferloom
