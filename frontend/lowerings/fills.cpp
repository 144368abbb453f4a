// Lowerings of ATen's fills, ranges and random numbers, and of the erfinv behind normal ones. Argument numbers follow
// the ops' schemas.
#include <numbers>

#include "frontend/lowerings/call.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Comparison;
using graph::Expr;

/// The single-precision polynomials of M. Giles, "Approximating the erfinv function" (2011).
Expr inverseErf(const Expr& x) {
  const auto polynomial = [](const Expr& at, std::initializer_list<double> coefficients) {
    Expr sum = at.scalar(*coefficients.begin());
    for (const double coefficient : std::span(coefficients).subspan(1)) sum = sum * at + coefficient;
    return sum;
  };
  const Expr w = -log((1 - x) * (x + 1));
  const Expr centre = polynomial(w - 2.5, {2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06,
                                           0.00021858087, -0.00125372503, -0.00417768164, 0.246640727, 1.50140941});
  const Expr tails = polynomial(sqrt(w) - 3, {-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844,
                                              0.00573950773, -0.0076224613, 0.00943887047, 1.00167406, 2.83297682});
  const Expr factor = select(compare(w, Comparison::Less, w.scalar(5)), centre, tails);
  return x * select(compare(abs(x), Comparison::Equal, x.scalar(1)), w, factor);
}

Expr arange(const Call& call) {
  const ElementType element = call.element(3);
  // As on the CPU, a range of int64 has whole bounds from the start. A long double holds those exactly.
  const auto bound = [&](size_t i) {
    return element == ElementType::Int64 ? static_cast<long double>(call[i].toScalar().toLong()) : call.number(i);
  };
  const double count = std::ceil(static_cast<double>(bound(1) - bound(0)) / static_cast<double>(bound(2)));
  if (!std::isfinite(count) || count < 0)
    fail(Status::InvalidInput, "steps of {} do not lead from {} to {}", call.number(2), call.number(0), call.number(1));
  const Expr steps = graph::iota(call.builder(), {static_cast<int64_t>(count)}).to(element) * call.value(2, element);
  return steps + call.value(0, element);
}

/// One for each element of argument 0.
Expr uniformFor(const Call& call) {
  if (call.has(call.at("generator")))
    fail(Status::Unsupported, "the device draws from torch.manual_seed, and takes no generator");
  return random(call.tape().freshRandomKey(), call.shape(0));
}

Expr normal(const Call& call) {
  const Expr standard = inverseErf(uniformFor(call) * 2 - 1);
  if (call[1].isDouble() && call[2].isDouble())
    return standard * (std::numbers::sqrt2 * call.number(2)) + call.number(1);
  const Expr mean = call.real(0);
  return standard * call.real(1) * std::numbers::sqrt2 + mean;
}

/// 46 random bits, which favour no number of a range by more than a thousandth.
Expr randomInteger(const Call& call) {
  constexpr int64_t kWidestRange = int64_t{1} << 36;
  constexpr double kDrawn = 1 << 23;
  const int64_t lowest = call.has(call.at("from")) ? call[call.at("from")].toInt() : 0;
  const size_t end = call.at("to");
  if (!call.has(end) || call[end].toInt() <= lowest || call[end].toInt() - kWidestRange > lowest)
    fail(Status::Unsupported, "it needs a range of 1 to 2^36 numbers");
  const Expr high = (uniformFor(call) * kDrawn).to(ElementType::Int64);
  const Expr bits = high * kDrawn + (uniformFor(call) * kDrawn).to(ElementType::Int64);
  return bits % graph::integer(call.builder(), call[end].toInt() - lowest) + graph::integer(call.builder(), lowest);
}

}  // namespace

void addFillLowerings(Lowerings& ops) {
  ops["zero"] = [](const Call& call) { return graph::integer(call.builder(), 0); };
  ops["fill"] = [](const Call& call) { return call.value(1, call.element(0)); };
  ops["arange"] = arange;
  ops["erfinv"] = [](const Call& call) { return inverseErf(call.real(0)); };
  ops["uniform"] = [](const Call& call) {
    return uniformFor(call) * (call.number(2) - call.number(1)) + call.number(1);
  };
  ops["normal"] = [](const Call& call) {
    if (!call[0].isTensor() || (call[1].isTensor() && call.shape(1) != call.shape(0)))
      fail(Status::Unsupported, "its mean must be a tensor of the result's shape; or scale torch.randn");
    return normal(call);
  };
  ops["random"] = randomInteger;
  ops["bernoulli"] = [](const Call& call) {
    const Expr drawn = uniformFor(call);
    return drawn < call.real(call.has(call.at("p")) ? 1 : 0);
  };
  ops["exponential"] = [](const Call& call) { return log(uniformFor(call)) * (-1 / call.number(1)); };
  ops["native_dropout"] = [](const Call& call) -> Results {
    const double rate = !call.has(2) || call[2].toBool() ? call.number(1) : 0;
    const Expr input = call.real(0);
    const Expr kept =
        compare(random(call.tape().freshRandomKey(), input.shape()), Comparison::Greater, input.scalar(rate));
    return {input * kept.to(ElementType::Float32) * (rate < 1 ? 1 / (1 - rate) : 0), kept};
  };
  ops["native_dropout_backward"] = [](const Call& call) {
    const Expr gradient = call.real(0);
    return gradient * call.real(1) * call.number(2);
  };
}

}  // namespace waferloom::csx
