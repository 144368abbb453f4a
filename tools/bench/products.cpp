// Products of matrices that are dealt out over the grid: rows along y, columns along x.
#include "passes/pe/products.h"

#include <bit>

#include "passes/cost/estimate.h"
#include "support/error.h"
#include "support/random.h"
#include "tools/bench/catalog.h"

namespace waferloom::bench {
namespace {

constexpr double kProductTolerance = 1e-5;

Layout dealtOut(const GridSize& grid) { return layoutOn(grid, {{1}}, {{0}}); }

Kernel productKernel(std::string_view einsum, Shape extents, std::vector<BufferId> inputs, BufferId output,
                     const Layout& placement) {
  return {Computation{KernelKind::Product, Einsum::parse(einsum).value(), std::move(extents)},
          std::move(inputs),
          {output},
          placement};
}

/// c = a b, where the sum is `depth` long.
std::function<Values(const Values&)> productReference(int64_t depth) {
  return [depth](const Values& inputs) {
    const std::vector<float>& a = inputs.at("a");
    const std::vector<float>& b = inputs.at("b");
    const int64_t columns = std::ssize(b) / depth;
    std::vector<double> c(std::ssize(a) / depth * columns);
    for (int64_t row = 0; row < std::ssize(a) / depth; ++row)
      for (int64_t k = 0; k < depth; ++k)
        for (int64_t column = 0; column < columns; ++column)
          c[row * columns + column] += double{a[row * depth + k]} * b[k * columns + column];
    return Values{{"c", {c.begin(), c.end()}}};
  };
}

class Gemm {
 public:
  Gemm(const Request& request, Wafer wafer)
      : wafer_(std::move(wafer)),
        grid_(request.grid),
        m_(request.shape.value()[0]),
        k_(request.shape.value()[1]),
        n_(request.shape.value()[2]),
        sparsity_(request.sparsity.value_or(0)) {}

  /// A loop over panels: the PEs that hold one broadcast it along their rows and columns.
  Workload summa() const {
    Workload workload = start("summa");
    const BufferId b = workload.addInput("b", {k_, n_}, dealtOut(grid_));
    const int64_t panel = ceilDiv(k_, std::ranges::max(grid_));
    const Kernel product = panelProduct(workload, panel, 1);
    Loop loop = {ceilDiv(k_, panel)};
    loop.body.push_back(workload.number(Movement{MovementKind::Gather, kA, product.inputs[0], Slice{1, panel}}));
    loop.body.push_back(workload.number(Movement{MovementKind::Gather, b, product.inputs[1], Slice{0, panel}}));
    loop.body.push_back(workload.number(product));
    workload.append(std::move(loop));
    workload.compileAsItIs(wafer_);
    return workload;
  }

  bool suitsCannon() const { return grid_[kX] == grid_[kY] && k_ % grid_[kX] == 0; }

  Workload cannon() const {
    if (!suitsCannon())
      fail(Status::Unsupported, "cannon needs a square grid whose side divides K, not {} with K = {}; use summa",
           toString(grid_), k_);
    Workload workload = start("cannon");
    const std::array inputs = {kA, workload.addInput("b", {k_, n_}, dealtOut(grid_))};
    workload.append(panelProduct(workload, k_ / grid_[kX], 2));
    workload.runsOnFastEngine = false;
    workload.lower = [wafer = wafer_, inputs](const Program& grid) {
      pe::Lowering lowering(grid, wafer);
      pe::Cannon{grid.body.front(), inputs}.lower(lowering);
      return std::move(lowering).finish();
    };
    workload.estimatedCycles = pe::Cannon{workload.grid.body.front(), inputs}.estimatedCycles(workload.grid, wafer_);
    return workload;
  }

  Workload streamed() const {
    Workload workload = start("streamed");
    pe::StreamedProduct product = {.activations = kA, .weightsByColumn = std::vector<int64_t>(grid_[kX])};
    product.partial = workload.add("sums", {m_, n_}, layoutOn(grid_, kPartialSum, {{0}}));
    if (workload.grid.peakSramBytes() > wafer_.usableSramBytes()) return workload;
    int64_t weights = 0;
    forEachWeight([&](int64_t column, int64_t /*feature*/, int64_t /*position*/) {
      ++product.weightsByColumn[column];
      ++weights;
    });
    const int64_t wavelets = std::max<int64_t>(1, weights * pe::StreamedProduct::kWaveletsPerWeight);
    product.packedWeights = workload.add("packed", {{wavelets}});
    workload.inputs.emplace_back("packed", product.packedWeights);
    workload.shapeInputs = [*this](Values& inputs) { pack(inputs); };
    workload.append(Movement{MovementKind::Reduce, product.partial, kC});

    workload.runsOnFastEngine = false;
    workload.lower = [wafer = wafer_, product](const Program& grid) {
      pe::Lowering lowering(grid, wafer);
      product.lower(lowering);
      lowering.lower(grid.body.front());
      return std::move(lowering).finish();
    };
    workload.estimatedCycles = product.estimatedCycles(workload.grid, wafer_) + estimate(workload.grid, wafer_).cycles;
    workload.lowerBoundCycles = boundFor(weights);
    return workload;
  }

 private:
  static constexpr BufferId kA = 0;
  static constexpr BufferId kC = 1;

  double boundFor(int64_t weights) const {
    return static_cast<double>(m_ * weights) / static_cast<double>(grid_[kX] * grid_[kY]) / wafer_.multiplyAddsPerCycle;
  }

  bool isPruned(int64_t position) const { return random::uniform(0, position) < sparsity_; }

  void prune(Values& inputs) const {
    std::vector<float>& weights = inputs["b"] = randomValues("b", k_ * n_, Grain::Fine);
    for (int64_t position = 0; position < k_ * n_; ++position)
      if (isPruned(position)) weights[position] = 0;
  }

  /// Those that are not zero, by the column that holds their feature.
  template <typename Visit>
  void forEachWeight(const Visit& visit) const {
    for (int64_t column = 0; column < grid_[kX]; ++column) {
      const Interval features = AxisLayout{{0}}.held({k_}, grid_[kX], pe::only(column));
      for (int64_t position = features.begin * n_; position < features.end * n_; ++position)
        if (!isPruned(position)) visit(column, position / n_ - features.begin, position);
    }
  }

  void pack(Values& inputs) const {
    prune(inputs);
    const std::vector<float>& weights = inputs.at("b");
    auto wavelet = inputs.at("packed").begin();
    forEachWeight([&](int64_t /*column*/, int64_t feature, int64_t position) {
      for (const int64_t index : {feature, position % n_})
        *wavelet++ = std::bit_cast<float>(static_cast<int32_t>(index));
      *wavelet++ = weights[position];
    });
  }

  Workload start(const std::string& algorithm) const {
    Workload workload;
    workload.algorithm = algorithm;
    workload.addInput("a", {m_, k_}, dealtOut(grid_));
    workload.addOutput("c", {m_, n_}, dealtOut(grid_));
    workload.shapeInputs = [*this](Values& inputs) { prune(inputs); };
    workload.reference = productReference(k_);
    workload.tolerance = kProductTolerance;
    workload.lowerBoundCycles = boundFor(k_ * n_);
    return workload;
  }

  Kernel panelProduct(Workload& workload, int64_t panel, int64_t slots) const {
    const BufferId left =
        workload.add("a_panel", {{m_, k_}, ElementType::Float32, layoutOn(grid_, {}, {{0}}), Window{1, panel, slots}});
    const BufferId right =
        workload.add("b_panel", {{k_, n_}, ElementType::Float32, layoutOn(grid_, {{1}}, {}), Window{0, panel, slots}});
    Kernel product = productKernel("ac,cb->ab", {m_, n_, k_}, {left, right}, kC, dealtOut(grid_));
    product.slice = Slice{2, panel};
    return product;
  }

  Wafer wafer_;
  GridSize grid_;
  int64_t m_;
  int64_t k_;
  int64_t n_;
  double sparsity_;
};

}  // namespace

Workload gemv(const Request& request, const Wafer& wafer) {
  const Shape& shape = request.shape.value();
  const GridSize& grid = request.grid;
  Workload workload;
  const BufferId matrix = workload.addInput("a", shape, dealtOut(grid));
  const BufferId inFirstRow = workload.addInput("b", {shape[1]}, layoutOn({grid[kX], 1}, {{0}}));
  const BufferId vector = workload.add("b_copies", {shape[1]}, layoutOn(grid, {{0}}));
  const BufferId sums = workload.add("sums", {shape[0]}, layoutOn(grid, kPartialSum, {{0}}));
  workload.append(Movement{MovementKind::Broadcast, inFirstRow, vector});
  workload.append(productKernel("ab,b->a", shape, {matrix, vector}, sums, dealtOut(grid)));
  workload.append(Movement{MovementKind::Reduce, sums, workload.addOutput("c", {shape[0]}, layoutOn(grid, {}, {{0}}))});
  workload.reference = productReference(shape[1]);
  workload.tolerance = kProductTolerance;
  workload.lowerBoundCycles = arithmeticBound(workload.grid, wafer);
  workload.compileAsItIs(wafer);
  return workload;
}

Workload gemm(const Request& request, const Wafer& wafer) {
  const Gemm product(request, wafer);
  if (request.algorithm == "summa") return product.summa();
  if (request.algorithm == "cannon") return product.cannon();
  if (request.algorithm == "streamed") return product.streamed();
  if (request.isForFastEngine) return product.summa();
  std::vector candidates = {product.summa(), product.streamed()};
  if (product.suitsCannon()) candidates.push_back(product.cannon());
  return std::ranges::min(candidates, {}, [&](const Workload& workload) {
    const int64_t excessBytes = std::max<int64_t>(0, workload.grid.peakSramBytes() - wafer.usableSramBytes());
    return std::pair(excessBytes, workload.estimatedCycles);
  });
}

}  // namespace waferloom::bench
