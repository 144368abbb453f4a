#include "passes/pe/products.h"

#include "ir/program/timing.h"
#include "passes/cost/cycles.h"
#include "passes/pe/lines.h"

namespace waferloom::pe {
namespace {

/// Passes tiles of one size around the lines along an axis. A tile that goes back takes the axis's first colour, and
/// one that wraps around to the far end its second.
class Ring {
 public:
  Ring(Builder& builder, int axis, int64_t side) : builder_(builder), axis_(axis), side_(side) {}

  static unsigned microthreadsOf(int axis) { return 0b11U << (2 * axis); }

  void rotate(int64_t line, int64_t distance, const Memory& from, const Memory& to) const {
    const auto targetOf = [&](int64_t source) { return (source - distance + side_) % side_; };
    for (const Interval sources : {Interval{distance, side_}, Interval{0, distance}}) {
      if (sources.empty()) continue;
      const Color color = {2 * axis_ + (sources.begin == distance ? 0 : 1)};
      std::vector<Multicast> paths;
      std::vector<Interval> spans;
      for (int64_t source = sources.begin; source < sources.end; ++source)
        spans.push_back(paths.emplace_back(axis_, source, std::vector{only(targetOf(source))}).span());
      for (const size_t path : inRounds(spans)) paths[path].route(builder_, only(line), color.number, from.size());

      builder_.append(strip(axis_, sources, only(line)),
                      Vector{Opcode::Copy, Scalar::F32, {from}, color, from.size(), 2 * axis_});
      const int64_t first = targetOf(sources.begin);
      builder_.append(strip(axis_, {first, first + sources.size()}, only(line)),
                      Vector{Opcode::Copy, Scalar::F32, {color}, to, to.size(), 2 * axis_ + 1});
    }
  }

 private:
  Builder& builder_;
  int axis_;
  int64_t side_;
};

int64_t heldLength(const BufferType& type, int axis, int64_t position) {
  return type.layout->axes[axis].held(type.shape, type.layout->rectangle.size[axis], only(position)).size();
}

}  // namespace

void Cannon::lower(Lowering& lowering) const {
  Builder& builder = lowering.builder();
  const std::vector<Buffer>& buffers = builder.program().local.buffers;
  const auto& kernel = std::get<Kernel>(product.action);
  const Rectangle square = kernel.placement.value().rectangle;
  const int64_t side = square.size[kX];
  // The left matrix goes along x, the right one along y.
  const auto passOn = [&](int64_t step) {
    for (const int axis : kAxes)
      for (int64_t line = 0; line < side; ++line) {
        const BufferType& window = buffers[kernel.inputs[axis]].type;
        const int64_t length = heldLength(window, 1 - axis, line) * kernel.slice.value().size;
        const auto slot = [&](int64_t number) {
          return memoryOf(kernel.inputs[axis], number % 2 * tileWavelets(window), length);
        };
        if (length > 0)
          Ring(builder, axis, side)
              .rotate(line, step == 0 ? line : 1, step == 0 ? memoryOf(inputs[axis], 0, length) : slot(step - 1),
                      slot(step));
      }
  };
  passOn(0);
  for (int64_t step = 0; step < side; ++step) {
    builder.edit(square,
                 [&](Builder::Draft& pe) { builder.wait(pe, Ring::microthreadsOf(kX) | Ring::microthreadsOf(kY)); });
    if (step + 1 < side) passOn(step + 1);
    lowering.lower(product, step);
  }
}

double Cannon::estimatedCycles(const waferloom::Program& program, const Wafer& wafer) const {
  const auto& kernel = std::get<Kernel>(product.action);
  Computation work = kernel.computation;
  work.extents = kernel.extentsOfSlice(0);
  const double multiply = kernelCycles(wafer, work, kernel.placement.value());
  const auto side = static_cast<double>(kernel.placement->rectangle.size[kX]);
  const auto left = static_cast<double>(tileWavelets(program.buffers[kernel.inputs[kX]].type));
  const auto right = static_cast<double>(tileWavelets(program.buffers[kernel.inputs[kY]].type));
  const double larger = std::max(left, right) * wafer.cyclesPerWavelet;
  // Four instructions to start and to wait for.
  const double overhead = 4 * (wafer.fabricSetupCycles + 1);
  const double wrapAround = stageCycles(wafer) + (side - 1) * wafer.hopCycles;

  // In the middle line, half of the tiles cross one link.
  const double skew = overhead + wrapAround + (std::floor(side / 2) + 1) * larger;
  // Wavelets take the datapath from the product, but for those that move while the later instructions are set up.
  const double early = 3 * wafer.fabricSetupCycles / wafer.cyclesPerWavelet;
  const double moving = std::max(0.0, 2 * (left + right) - early) * elementCycles(wafer, Opcode::Copy);
  // Neighbours share a router, so they send in turn.
  const double shift = std::max(2 * larger, (left + right) * wafer.cyclesPerWavelet) + stageCycles(wafer);
  return skew + (side - 1) * (overhead + std::max(multiply + moving, shift)) + multiply;
}

void StreamedProduct::lower(Lowering& lowering) const {
  constexpr Color kWeights = {3};
  constexpr Register kFeature = {0};
  constexpr Register kOutput = {1};
  constexpr Register kWeight = {2};
  Builder& builder = lowering.builder();
  const BufferType& tokens = builder.program().local.buffers[activations].type;
  const int64_t outputs = builder.program().local.buffers[partial].type.shape[1];
  const auto [width, height] = tokens.layout.value().rectangle.size;

  int64_t firstWavelet = 0;
  for (int64_t x = 0; x < width; ++x) {
    std::vector<Interval> rows;
    for (int64_t y = 0; y < height; ++y) {
      const int64_t count = heldLength(tokens, kY, y);
      if (count == 0) continue;
      rows.push_back(only(y));
      const Rectangle pe = {.origin = {x, y}};
      builder.append(pe, Vector{.sources = {Constant()},
                                .destination = memoryOf(partial, 0, count * outputs),
                                .length = count * outputs});
      if (weightsByColumn[x] == 0) continue;
      const Memory feature = {activations, memoryOf(activations, 0, count, heldLength(tokens, kX, x)).runs,
                              kFeature.number};
      const Memory sums = {partial, memoryOf(partial, 0, count, outputs).runs, kOutput.number};
      Repeat eachWeight = {weightsByColumn[x]};
      for (const Register& part : {kFeature, kOutput, kWeight})
        eachWeight.body.push_back({Vector{.sources = {kWeights}, .destination = part}});
      eachWeight.body.push_back({Vector{Opcode::MultiplyAdd, Scalar::F32, {kWeight, feature, sums}, sums, count}});
      builder.append(pe, eachWeight);
    }
    const int64_t wavelets = weightsByColumn[x] * kWaveletsPerWeight;
    if (wavelets == 0) continue;
    builder.append({.origin = {x, kPortRow}}, Vector{.sources = {memoryOf(packedWeights, firstWavelet, wavelets)},
                                                     .destination = kWeights,
                                                     .length = wavelets});
    Multicast(kY, kPortRow, rows).route(builder, only(x), kWeights.number, wavelets);
    firstWavelet += wavelets;
  }
}

double StreamedProduct::estimatedCycles(const waferloom::Program& program, const Wafer& wafer) const {
  const BufferType& sums = program.buffers[partial].type;
  const Layout& layout = sums.layout.value();
  const auto tokens = static_cast<double>(layout.tileExtents(sums.shape)[kY]);
  const double clearing =
      wafer.vectorSetupCycles + static_cast<double>(tileWavelets(sums)) * elementCycles(wafer, Opcode::Copy);
  const double arrival =
      wafer.fabricSetupCycles + stageCycles(wafer) + static_cast<double>(layout.rectangle.size[kY]) * wafer.hopCycles;
  // A register takes a cycle to ask for and one to fill.
  const double perWeight = std::max(
      2 * kWaveletsPerWeight + std::ceil(wafer.vectorSetupCycles + tokens * elementCycles(wafer, Opcode::MultiplyAdd)),
      kWaveletsPerWeight * portCyclesPerWavelet(wafer, layout.rectangle.size[kX]));
  return std::max(clearing, arrival) + static_cast<double>(std::ranges::max(weightsByColumn)) * perWeight;
}

}  // namespace waferloom::pe
