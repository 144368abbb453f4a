// Something to measure: a program whose inputs already lie in SRAM, and what it must leave there.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "ir/program/pe_program.h"
#include "passes/cost/reduce_cycles.h"

namespace waferloom::bench {

/// Whole tensors, row-major, by name.
using Values = std::map<std::string, std::vector<float>>;

struct Workload {
  /// An input that is partial has a term for each PE, row by row. An output that is partial is read from its first PE.
  using Tensors = std::vector<std::pair<std::string, BufferId>>;

  std::string algorithm;
  /// The buffers and, if `runsOnFastEngine`, all that is timed.
  Program grid;
  bool runsOnFastEngine = true;
  std::function<pe::Program(const Program& grid)> lower;

  Tensors inputs;
  Tensors outputs;
  /// Changes the seeded random inputs, if they must have some form.
  std::function<void(Values&)> shapeInputs;
  /// Works the outputs out on the host, without the engines. Absent if nothing is checked.
  std::function<Values(const Values&)> reference;
  /// Of an output's largest finite value. With none, the inputs are coarse.
  double tolerance = 0;

  std::optional<double> estimatedCycles;
  /// What no program could beat, given the wafer's rates and where the data starts and ends.
  std::optional<double> lowerBoundCycles;

  /// Adds a buffer: in SRAM after all the others, or without a layout in external memory.
  BufferId add(const std::string& name, const BufferType& type);
  BufferId add(const std::string& name, const Shape& shape, const Layout& layout) {
    return add(name, {shape, ElementType::Float32, layout});
  }
  BufferId addInput(const std::string& name, const Shape& shape, const Layout& layout) {
    return inputs.emplace_back(name, add(name, shape, layout)).second;
  }
  BufferId addOutput(const std::string& name, const Shape& shape, const Layout& layout) {
    return outputs.emplace_back(name, add(name, shape, layout)).second;
  }
  /// Gives an instruction its place in messages.
  Instruction number(decltype(Instruction::action) action);
  void append(decltype(Instruction::action) action) { grid.body.push_back(number(std::move(action))); }

  /// Lowers and estimates `grid` as the compiler would.
  void compileAsItIs(const Wafer& wafer, std::optional<ReduceAlgorithm> reduces = {});

 private:
  int opCount_ = 0;
};

Layout layoutOn(const GridSize& size, AxisLayout x = {}, AxisLayout y = {});
inline const AxisLayout kPartialSum = {.partial = Combine::Sum};

/// The time of a program's kernels if their arithmetic were shared evenly and nothing else took any.
double arithmeticBound(const Program& program, const Wafer& wafer);

/// Coarse values are multiples of 1/8, whose sums are exact in any order. Fine ones show rounding.
enum class Grain : unsigned char { Coarse, Fine };
/// Of either sign and between 1/8 and 17/8 in size, so that none can be lost unnoticed.
std::vector<float> randomValues(const std::string& name, int64_t count, Grain grain);

}  // namespace waferloom::bench
