// Lowerings of ATen's reductions and scans. They find their arguments by name, since most have several schemas.
#include <ranges>

#include "frontend/lowerings/call.h"
#include "frontend/lowerings/slices.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

/// For ops of the form (input, ..., dim, keepdim, ...).
Lowering reduction(const std::function<Results(const Call&, const Dims&)>& reduce) {
  return [=](const Call& call) {
    const Dims dims = call.dims(call.at("dim"));
    Results results = reduce(call, dims);
    if (call.flag(call.at("keepdim")))
      for (std::optional<Expr>& result : results) result = keepDims(*result, call.shape(0), dims);
    return results;
  };
}

/// The input of a sum or a product, in the type of its result.
Expr accumulated(const Call& call) {
  if (const size_t out = call.at("out"); call.has(out)) return call.value(0, call.element(out));
  if (const size_t type = call.at("dtype"); call.has(type))
    return call.value(0, toElementType(call[type].toScalarType()));
  return call.value(0, call.element(0) == ElementType::Float32 ? ElementType::Float32 : ElementType::Int64);
}

Expr sumOver(const Call& call, const Dims& dims) {
  const bool counts =
      call.element(0) == ElementType::Bool && elementCount(extentsOf(call.shape(0), dims)) <= kLargestExactFloat;
  return (counts ? call.real(0) : accumulated(call)).sum(dims);
}

Expr extremeOver(const Expr& x, const Dims& dims, bool isLargest) {
  return isLargest ? x.max(dims) : orderReversed(orderReversed(x).max(dims));
}

/// Over several dimensions, it counts through them all.
Expr positionOfExtreme(const Expr& x, const Dims& dims, bool isLargest) {
  const Expr ordered = isLargest ? x : orderReversed(x);
  return dims.size() == 1 ? argmax(ordered, dims[0]) : argmax(flattened(ordered), 0);
}

void addExtremes(Lowerings& ops, const std::string& name, bool isLargest) {
  ops["a" + name] =
      reduction([=](const Call& call, const Dims& dims) { return extremeOver(call.value(0), dims, isLargest); });
  ops["arg" + name] =
      reduction([=](const Call& call, const Dims& dims) { return positionOfExtreme(call.value(0), dims, isLargest); });
  ops[name] = reduction([=](const Call& call, const Dims& dims) {
    const Expr x = call.value(0);
    Results results = extremeOver(x, dims, isLargest);
    if (call.has(call.at("dim"))) results.emplace_back(positionOfExtreme(x, dims, isLargest));
    return results;
  });
}

Expr vectorNorm(const Call& call, const Dims& dims) {
  const double order = call.has(1) ? call.number(1) : 2;
  const Expr x = call.real(0);
  if (order == 2) return sqrt((x * x).sum(dims));
  if (order == 1) return abs(x).sum(dims);
  if (order == 0) return x.to(ElementType::Bool).to(ElementType::Float32).sum(dims);
  if (std::isinf(order)) return extremeOver(abs(x), dims, order > 0);
  const Expr total = pow(abs(x), x.scalar(order)).sum(dims);
  return pow(total, x.scalar(1 / order));
}

Lowering spread(bool takesRoot, bool givesMean) {
  return reduction([=](const Call& call, const Dims& dims) {
    const Expr x = call.real(0);
    const Expr mean = x.mean(dims);
    const Expr deviation = x - mean.restore(x.shape(), dims);
    const double correction = call.has(call.at("correction")) ? call.number(call.at("correction")) : 1;
    const double freedom = std::max(0.0, static_cast<double>(elementCount(extentsOf(x.shape(), dims))) - correction);
    const Expr variance = (deviation * deviation).sum(dims) / freedom;
    Results results = takesRoot ? sqrt(variance) : variance;
    if (givesMean) results.emplace_back(mean);
    return results;
  });
}

/// Given the combination of some elements and that of the ones just after, `join` gives that of all.
using Join = std::function<std::vector<Expr>(const std::vector<Expr>& earlier, const std::vector<Expr>& later)>;

/// Each element takes in the one 1, 2, 4, ... places before it, and so in the end all before it.
std::vector<Expr> scan(std::vector<Expr> parts, int dim, const Join& join) {
  if (parts.front().rank() == 0) return parts;
  const Shape shape = parts.front().shape();
  graph::Builder& builder = parts.front().builder();
  for (int64_t reach = 1; reach < shape[dim]; reach *= 2) {
    const Expr source = graph::iota(builder, {shape[dim]}) - graph::integer(builder, reach);
    std::vector<Expr> earlier;
    earlier.reserve(parts.size());
    for (const Expr& part : parts) earlier.push_back(take(part, dim, maximum(source, source.scalar(0))));
    const std::vector<Expr> joined = join(earlier, parts);
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] = select((source >= 0).broadcast(shape, {dim}), joined[i], parts[i]);
  }
  return parts;
}

Expr scan(const Expr& input, int dim, const std::function<Expr(const Expr&, const Expr&)>& join) {
  return scan({input}, dim, [&](const std::vector<Expr>& earlier, const std::vector<Expr>& later) {
    return std::vector{join(earlier[0], later[0])};
  })[0];
}

Expr cumulativeSum(const Call& call) {
  const bool counts = call.element(0) == ElementType::Bool && elementCount(call.shape(0)) <= kLargestExactFloat;
  return scan(counts ? call.real(0) : accumulated(call), call.dim(1), std::plus<>());
}

Expr productOver(const Call& call, const Dims& dims) {
  Expr x = accumulated(call);
  if (x.isEmpty()) return x.sum(dims) + 1;
  for (const int dim : std::views::reverse(dims)) {
    const Expr last = graph::integer(call.builder(), x.shape()[dim] - 1);
    x = take(scan(x, dim, std::multiplies<>()), dim, last);
  }
  return x;
}

/// Carries the largest term apart from the sum relative to it, so that a large one is rounded into the result once.
Expr logOfCumulativeExps(const Call& call) {
  const Expr x = call.real(0);
  const std::vector<Expr> parts =
      scan({x, x.scalar(1).expand(x.shape())}, call.dim(1),
           [](const std::vector<Expr>& earlier, const std::vector<Expr>& later) {
             const Expr largest = maximum(earlier[0], later[0]);
             // Equal infinities have no difference.
             const auto share = [&](const std::vector<Expr>& part) {
               return select(equal(part[0], largest), part[1], part[1] * exp(part[0] - largest));
             };
             return std::vector{largest, share(earlier) + share(later)};
           });
  return parts[0] + log(parts[1]);
}

/// Its arguments run (input, values, indices, dim), and it writes the middle two. Of equal elements the last wins.
Lowering cumulativeExtreme(bool isLargest) {
  return [=](const Call& call) {
    const Expr x = withADim(call.value(0));
    const int dim = call.dim(3);
    const std::vector<Expr> leaders =
        scan({x, graph::positions(call.builder(), x.shape(), dim)}, dim,
             [=](const std::vector<Expr>& earlier, const std::vector<Expr>& later) {
               const Expr wins = isNan(later[0]) | (isLargest ? later[0] >= earlier[0] : later[0] <= earlier[0]);
               return std::vector{select(wins, later[0], earlier[0]), select(wins, later[1], earlier[1])};
             });
    for (const size_t i : {0, 1}) call.tape().write(call[i + 1].toTensor(), leaders[i].reshape(call.shape(0)));
    return Results();
  };
}

/// Unlike other reductions, with an empty list of dimensions they reduce nothing.
Lowering quantifier(bool needsAll) {
  return [=](const Call& call) {
    const Expr truths = call.value(0, ElementType::Bool);
    if (const size_t dim = call.at("dim"); call.has(dim) && call[dim].isIntList() && call[dim].toIntList().empty())
      return Results(truths);
    return reduction([&](const Call& /*call*/, const Dims& dims) {
      return needsAll ? ~(~truths).sum(dims) : truths.sum(dims);
    })(call);
  };
}

}  // namespace

void addReductionLowerings(Lowerings& ops) {
  ops["sum"] = reduction(sumOver);
  ops["nansum"] = reduction([](const Call& call, const Dims& dims) {
    const Expr x = call.value(0);
    return select(~isNan(x), accumulated(call), 0).sum(dims);
  });
  ops["mean"] = reduction([](const Call& call, const Dims& dims) { return call.real(0).mean(dims); });
  ops["prod"] = reduction(productOver);
  ops["all"] = quantifier(/*needsAll=*/true);
  ops["any"] = quantifier(/*needsAll=*/false);
  addExtremes(ops, "max", /*isLargest=*/true);
  addExtremes(ops, "min", /*isLargest=*/false);
  ops["linalg_vector_norm"] = ops["norm"] = reduction(vectorNorm);
  ops["var"] = spread(/*takesRoot=*/false, /*givesMean=*/false);
  ops["std"] = spread(/*takesRoot=*/true, /*givesMean=*/false);
  ops["var_mean"] = spread(/*takesRoot=*/false, /*givesMean=*/true);
  ops["std_mean"] = spread(/*takesRoot=*/true, /*givesMean=*/true);

  ops["cumsum"] = cumulativeSum;
  ops["cumprod"] = [](const Call& call) { return scan(accumulated(call), call.dim(1), std::multiplies<>()); };
  ops["_logcumsumexp"] = logOfCumulativeExps;
  ops["_cummax_helper"] = cumulativeExtreme(/*isLargest=*/true);
  ops["_cummin_helper"] = cumulativeExtreme(/*isLargest=*/false);
}

}  // namespace waferloom::csx
