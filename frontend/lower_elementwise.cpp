// Lowerings of ATen's arithmetic, comparisons, activations and fills. Argument numbers follow the ops' schemas.
#include <numbers>

#include "frontend/call.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Comparison;
using graph::Expr;

template <typename Function>
Lowering ofReal(Function function) {
  return [=](const Call& call) { return function(call.real(0)); };
}

/// For a gradient (argument 0) and the value that it depends on (argument 1).
template <typename Function>
Lowering ofTwoReals(Function function) {
  return [=](const Call& call) {
    const Expr first = call.real(0);
    return function(first, call.real(1));
  };
}

template <typename Function>
Lowering promoted(Function function) {
  return [=](const Call& call) {
    const ElementType element = call.common({0, 1});
    const Expr left = call.value(0, element);
    return function(left, call.value(1, element));
  };
}

Lowering comparing(Comparison comparison) {
  return promoted([=](const Expr& left, const Expr& right) { return compare(left, comparison, right); });
}

/// Argument 1 times `alpha`, as `add` and `sub` take it.
Expr scaledOther(const Call& call) {
  const Expr other = call.value(1, call.common({0, 1}));
  return call.number(2) == 1 ? other : other * call.value(2, other.element());
}

Expr sigmoid(const Expr& x) { return 1 / (exp(-x) + 1); }

/// Small powers are roots and products, which are far cheaper.
Expr power(const Call& call) {
  const Expr base = call.value(0, call.common({0, 1}));
  if (call[1].isTensor()) return pow(base, call.real(1));
  const double exponent = call.number(1);
  const double magnitude = std::abs(exponent);
  if (magnitude != 0.5 && (magnitude != std::floor(magnitude) || magnitude < 1 || magnitude > 8))
    return pow(base, base.scalar(exponent));
  Expr result = magnitude == 0.5 ? sqrt(base) : base;
  for (int factors = 1; factors < magnitude; ++factors) result = result * base;
  return exponent < 0 ? 1 / result : result;
}

Expr clamp(const Call& call) {
  ElementType element = call.element(0);
  for (const size_t bound : {1, 2})
    if (call.has(bound) && element != ElementType::Float32) element = call.common({0, bound});
  Expr result = call.value(0, element);
  if (call.has(1)) result = maximum(result, call.value(1, element));
  if (call.has(2)) result = minimum(result, call.value(2, element));
  return result;
}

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

constexpr double kGeluCubic = 0.044715;
constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

Expr geluTanh(const Expr& x) { return tanh((x + x * x * x * kGeluCubic) * kGeluScale); }
Expr geluErf(const Expr& x) { return erf(x * (1 / std::numbers::sqrt2)); }

Expr gelu(const Call& call) {
  const Expr x = call.real(0);
  return x * 0.5 * ((call[1].toStringRef() == "tanh" ? geluTanh(x) : geluErf(x)) + 1);
}

Expr geluBackward(const Call& call) {
  const Expr x = call.real(1);
  const bool isTanh = call[2].toStringRef() == "tanh";
  const Expr curve = isTanh ? geluTanh(x) : geluErf(x);
  const Expr slope = isTanh ? (1 - curve * curve) * (x * x * (3 * kGeluCubic) + 1) : exp(x * x * -0.5);
  return call.real(0) * ((curve + 1 + x * slope * kGeluScale) * 0.5);
}

Expr triangle(const Call& call, Comparison keeps) {
  const Expr input = call.value(0);
  const Shape matrix = extentsOf(input.shape(), {input.rank() - 2, input.rank() - 1});
  const Expr diagonal = graph::positions(call.builder(), matrix, 1) - graph::positions(call.builder(), matrix, 0);
  return select(compare(diagonal, keeps, call.value(1)), input, input.scalar(0));
}

Expr arange(const Call& call) {
  const auto count = static_cast<int64_t>(std::ceil((call.number(1) - call.number(0)) / call.number(2)));
  if (count < 1) fail(Status::Unsupported, "its range is empty");
  const ElementType element = call.element(3);
  const Expr steps = graph::iota(call.builder(), {count}).to(element) * call.value(2, element);
  return steps + call.value(0, element);
}

Expr uniformFor(const Call& call, size_t generator) {
  if (call.has(generator)) fail(Status::Unsupported, "the device draws from its own seed, not from a generator");
  return random(call.randomKey(), call.shape(0));
}

void addArithmetic(Lowerings& ops) {
  ops["add"] = [](const Call& call) {
    const Expr other = scaledOther(call);
    return call.value(0, other.element()) + other;
  };
  ops["sub"] = [](const Call& call) {
    const Expr other = scaledOther(call);
    return call.value(0, other.element()) - other;
  };
  ops["mul"] = promoted(std::multiplies<>());
  ops["div"] = [](const Call& call) {
    if (call.size() > 2 && call[2].isString()) fail(Status::Unsupported, "it has no lowering with a rounding mode");
    return ofTwoReals(std::divides<>())(call);
  };
  ops["addcmul"] = [](const Call& call) {
    const ElementType element = call.common({0, 1, 2});
    const std::array terms = {call.value(0, element), call.value(1, element), call.value(2, element)};
    return terms[0] + terms[1] * call.value(3, element) * terms[2];
  };
  ops["addcdiv"] = [](const Call& call) {
    const std::array terms = {call.real(0), call.real(1), call.real(2)};
    return terms[0] + terms[1] * call.real(3) / terms[2];
  };
  ops["maximum"] = promoted(graph::maximum);
  ops["minimum"] = promoted(graph::minimum);
  ops["clamp"] = clamp;
  ops["clamp_min"] = promoted(graph::maximum);
  ops["clamp_max"] = promoted(graph::minimum);
  ops["neg"] = [](const Call& call) { return -call.value(0); };
  ops["abs"] = [](const Call& call) { return abs(call.value(0)); };
  ops["sgn"] = ops["sign"] = [](const Call& call) {
    const Expr x = call.value(0);
    const Expr positive = compare(x, Comparison::Greater, x.scalar(0)).to(x.element());
    return positive - compare(x, Comparison::Less, x.scalar(0)).to(x.element());
  };
  ops["pow"] = power;
  ops["reciprocal"] = ofReal([](const Expr& x) { return 1 / x; });
  ops["rsqrt"] = ofReal([](const Expr& x) { return 1 / sqrt(x); });
  ops["sqrt"] = ofReal(graph::sqrt);
  ops["exp"] = ofReal(graph::exp);
  ops["floor"] = [](const Call& call) { return floor(call.value(0)); };
  ops["log"] = ofReal(graph::log);
  ops["sin"] = ofReal(graph::sin);
  ops["cos"] = ofReal(graph::cos);
  ops["erf"] = ofReal(graph::erf);
  ops["erfinv"] = ofReal(inverseErf);
}

void addLogic(Lowerings& ops) {
  ops["eq"] = comparing(Comparison::Equal);
  ops["ne"] = comparing(Comparison::NotEqual);
  ops["lt"] = comparing(Comparison::Less);
  ops["le"] = comparing(Comparison::LessOrEqual);
  ops["gt"] = comparing(Comparison::Greater);
  ops["ge"] = comparing(Comparison::GreaterOrEqual);
  ops["bitwise_and"] = promoted(std::bit_and<>());
  ops["bitwise_or"] = promoted(std::bit_or<>());
  ops["logical_not"] = [](const Call& call) { return 1 - call.value(0, ElementType::Bool); };
  ops["logical_and"] = [](const Call& call) {
    const Expr left = call.value(0, ElementType::Bool);
    return left & call.value(1, ElementType::Bool);
  };
  ops["where"] = [](const Call& call) {
    const ElementType element = call.common({1, 2});
    const std::array operands = {call.value(0, ElementType::Bool), call.value(1, element), call.value(2, element)};
    return select(operands[0], operands[1], operands[2]);
  };
  ops["masked_fill"] = [](const Call& call) {
    const std::array operands = {call.value(0), call.value(1, ElementType::Bool), call.value(2, call.element(0))};
    return select(operands[1], operands[2], operands[0]);
  };
  ops["tril"] = [](const Call& call) { return triangle(call, Comparison::LessOrEqual); };
  ops["triu"] = [](const Call& call) { return triangle(call, Comparison::GreaterOrEqual); };
}

void addActivations(Lowerings& ops) {
  ops["relu"] = [](const Call& call) {
    const Expr x = call.value(0);
    return maximum(x, x.scalar(0));
  };
  ops["threshold_backward"] = [](const Call& call) {
    const std::array operands = {call.real(0), call.real(1), call.real(2)};
    return select(compare(operands[1], Comparison::LessOrEqual, operands[2]), operands[0].scalar(0), operands[0]);
  };
  ops["gelu"] = gelu;
  ops["gelu_backward"] = geluBackward;
  ops["tanh"] = ofReal(graph::tanh);
  ops["tanh_backward"] = ofTwoReals([](const Expr& gradient, const Expr& y) { return gradient * (1 - y * y); });
  ops["sigmoid"] = ofReal(sigmoid);
  ops["sigmoid_backward"] = ofTwoReals([](const Expr& gradient, const Expr& y) { return gradient * (1 - y) * y; });
  ops["silu"] = ofReal([](const Expr& x) { return x * sigmoid(x); });
  ops["silu_backward"] = ofTwoReals([](const Expr& gradient, const Expr& x) {
    const Expr gate = sigmoid(x);
    return gradient * gate * (x * (1 - gate) + 1);
  });
}

void addFills(Lowerings& ops) {
  ops["zero"] = [](const Call& call) { return graph::integer(call.builder(), 0); };
  ops["fill"] = [](const Call& call) { return call.value(1); };
  ops["arange"] = arange;
  ops["uniform"] = [](const Call& call) {
    return uniformFor(call, 3) * (call.number(2) - call.number(1)) + call.number(1);
  };
  ops["normal"] = [](const Call& call) {
    if (!call[1].isDouble() || !call[2].isDouble()) fail(Status::Unsupported, "its mean and deviation must be numbers");
    return inverseErf(uniformFor(call, 3) * 2 - 1) * (std::numbers::sqrt2 * call.number(2)) + call.number(1);
  };
  ops["native_dropout"] = [](const Call& call) -> Results {
    const double rate = !call.has(2) || call[2].toBool() ? call.number(1) : 0;
    const Expr input = call.real(0);
    const Expr kept = compare(random(call.randomKey(), input.shape()), Comparison::Greater, input.scalar(rate));
    return {input * kept.to(ElementType::Float32) * (rate < 1 ? 1 / (1 - rate) : 0), kept};
  };
  ops["native_dropout_backward"] = [](const Call& call) {
    const Expr gradient = call.real(0);
    return gradient * call.real(1) * call.number(2);
  };
}

}  // namespace

void addElementwiseLowerings(Lowerings& lowerings) {
  addArithmetic(lowerings);
  addLogic(lowerings);
  addActivations(lowerings);
  addFills(lowerings);
}

}  // namespace waferloom::csx
