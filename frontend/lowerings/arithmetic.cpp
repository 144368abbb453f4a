// Lowerings of ATen's arithmetic, comparisons and activations. Argument numbers follow the ops' schemas.
#include <numbers>

#include "frontend/lowerings/call.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Comparison;
using graph::Expr;

template <typename Function>
Lowering ofReal(const Function& function) {
  return [=](const Call& call) { return function(call.real(0)); };
}

template <typename Function>
Lowering ofTwo(ElementType element, Function function) {
  return [=](const Call& call) {
    const Expr first = call.value(0, element);
    return function(first, call.value(1, element));
  };
}

/// For a backward op, these are the gradient and the value that it depends on.
template <typename Function>
Lowering ofTwoReals(Function function) {
  return ofTwo(ElementType::Float32, function);
}

template <typename Function>
Lowering promoted(Function function, bool rounds = false) {
  return [=](const Call& call) {
    const Expr left = call.promoted(0, 1, rounds);
    return function(left, call.promoted(1, 0, rounds));
  };
}

Lowering comparing(Comparison comparison) {
  return promoted([=](const Expr& left, const Expr& right) { return compare(left, comparison, right); },
                  /*rounds=*/true);
}

/// Argument 1 times `alpha`, as `add` and `sub` take it.
Expr scaledOther(const Call& call) {
  const Expr other = call.value(1, call.common({0, 1}));
  return call.isOne(2) ? other : other * call.value(2, other.element());
}

Expr sigmoid(const Expr& x) { return 1 / (exp(-x) + 1); }

/// By squaring. A negative power of any base but 1 and -1 is 0.
Expr wholePower(const Expr& base, const Expr& exponent) {
  Expr result = base.scalar(1);
  Expr square = base;
  for (int bit = 0; bit < 8 * byteSize(base.element()) - 1; ++bit, square = square * square)
    result = select(equal((exponent >> bit) & base.scalar(1), 1), result * square, result);
  return select((exponent >= 0) | equal(abs(base), 1), result, 0);
}

/// Where flooring a quotient differs from truncating it.
Expr hasOtherSign(const Expr& rest, const Expr& divisor) { return ~equal(rest, 0) & ((rest < 0) ^ (divisor < 0)); }

/// The remainder that has the sign of the divisor.
Expr flooredRemainder(const Expr& left, const Expr& right) {
  const Expr rest = left % right;
  return select(hasOtherSign(rest, right), rest + right, rest);
}

/// In floats the quotient may round up to a whole number, so it is found from the exact remainder.
Expr flooredQuotient(const Expr& left, const Expr& right) {
  const Expr rest = left % right;
  const Expr quotient = (left - rest) / right - hasOtherSign(rest, right).to(left.element());
  return left.isReal() ? select(equal(right, 0), left / right, floor(quotient + 0.5)) : quotient;
}

Results divide(const Call& call) {
  if (!call.has(call.at("rounding_mode"))) return ofTwoReals(std::divides<>())(call);
  if (call[2].toStringRef() == "floor") return promoted(flooredQuotient)(call);
  return promoted([](const Expr& left, const Expr& right) {
    return left.isReal() ? graph::elementwise("math.trunc", {left / right}) : left / right;
  })(call);
}

/// The rounding of 1 + x is undone, as in D. Goldberg, "What every computer scientist should know" (1991).
Expr logOfOnePlus(const Expr& x) {
  const Expr sum = x + 1;
  return select(equal(sum, 1), x, select(equal(sum, x), log(sum), log(sum) * (x / (sum - 1))));
}

Expr expMinusOne(const Expr& x) {
  const Expr series = x * (x * (x * (x * (x * (x / 720 + 1.0 / 120) + 1.0 / 24) + 1.0 / 6) + 0.5) + 1);
  return select(abs(x) < 0.25, series, exp(x) - 1);
}

Expr withSignOf(const Expr& sign, const Expr& magnitude) {
  return graph::elementwise("math.copysign", {magnitude, sign});
}

/// Scaled, so that the squares neither overflow nor vanish.
Expr hypotenuse(const Expr& x, const Expr& y) {
  const Expr larger = maximum(abs(x), abs(y));
  const Expr smaller = minimum(abs(x), abs(y));
  const Expr ratio = select(equal(larger, smaller), larger.scalar(1), smaller / larger);
  return larger * sqrt(ratio * ratio + 1);
}

/// A shift by more bits than there are leaves only zeros, or the sign.
Expr shifted(const Expr& x, const Expr& bits, bool isLeft) {
  if (x.isReal() || x.element() == ElementType::Bool) fail(Status::InvalidInput, "it shifts only integers");
  const double highest = 8.0 * static_cast<double>(byteSize(x.element())) - 1;
  const Expr isWithin = (bits >= 0) & (bits <= highest);
  const Expr moved = graph::elementwise(isLeft ? "arith.shli" : "arith.shrsi", {x, select(isWithin, bits, highest)});
  return isLeft ? select(isWithin, moved, 0) : moved;
}

/// Small powers are roots and products, which are far cheaper.
Expr power(const Call& call) {
  const Expr base = call.value(0, call.common({0, 1}));
  if (call[1].isTensor())
    return base.isReal() ? pow(base, call.real(1)) : wholePower(base, call.value(1, base.element()));
  const double exponent = call.number(1);
  const double magnitude = std::abs(exponent);
  if (magnitude != 0.5 && (magnitude != std::floor(magnitude) || magnitude < 1 || magnitude > 8))
    return (base.isReal() ? graph::pow : wholePower)(base, base.scalar(exponent));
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
  ops["div"] = divide;
  ops["floor_divide"] = promoted(flooredQuotient);
  ops["fmod"] = promoted(std::modulus<>());
  ops["remainder"] = promoted(flooredRemainder);
  ops["lerp"] = [](const Call& call) {
    const std::array terms = {call.real(0), call.real(1), call.real(2)};
    const Expr difference = terms[1] - terms[0];
    return select(abs(terms[2]) < 0.5, terms[0] + terms[2] * difference, terms[1] - difference * (1 - terms[2]));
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
}

void addFunctions(Lowerings& ops) {
  ops["pow"] = power;
  ops["reciprocal"] = ofReal([](const Expr& x) { return 1 / x; });
  ops["rsqrt"] = ofReal([](const Expr& x) { return 1 / sqrt(x); });
  ops["sqrt"] = ofReal(graph::sqrt);
  ops["exp"] = ofReal(graph::exp);
  ops["log"] = ofReal(graph::log);
  ops["sin"] = ofReal(graph::sin);
  ops["cos"] = ofReal(graph::cos);
  ops["erf"] = ofReal(graph::erf);
  for (const std::string name : {"acos", "asin", "atan", "cosh", "erfc", "exp2", "log10", "log2", "sinh", "tan"})
    ops[name] = ofReal([name](const Expr& x) { return graph::elementwise("math." + name, {x}); });
  ops["atan2"] = ofTwoReals([](const Expr& y, const Expr& x) { return graph::elementwise("math.atan2", {y, x}); });
  ops["copysign"] = ofTwoReals([](const Expr& x, const Expr& sign) { return withSignOf(sign, x); });
  ops["signbit"] = ofReal([](const Expr& x) { return withSignOf(x, x.scalar(1)) < 0; });
  ops["log1p"] = ofReal(logOfOnePlus);
  ops["expm1"] = ofReal(expMinusOne);
  ops["hypot"] = ofTwoReals(hypotenuse);
  ops["asinh"] = ofReal([](const Expr& x) {
    return withSignOf(x, logOfOnePlus(abs(x) + select(abs(x) < 1e18, x * x / (sqrt(x * x + 1) + 1), abs(x))));
  });
  ops["acosh"] = ofReal([](const Expr& x) { return logOfOnePlus(x - 1 + sqrt(x - 1) * sqrt(x + 1)); });
  ops["atanh"] = ofReal([](const Expr& x) { return (logOfOnePlus(x) - logOfOnePlus(-x)) * 0.5; });
}

void addRoundings(Lowerings& ops) {
  for (const std::string name : {"ceil", "floor", "trunc"})
    ops[name] = [name](const Call& call) {
      const Expr x = call.value(0);
      return x.isReal() ? graph::elementwise("math." + name, {x}) : x;
    };
  ops["round"] = [](const Call& call) {
    const Expr x = call.value(0);
    const auto nearest = [](const Expr& y) { return y.isReal() ? graph::elementwise("math.roundeven", {y}) : y; };
    if (!call.has(call.at("decimals"))) return nearest(x);
    const double unit = std::pow(10, std::abs(call.number(1)));
    return call.number(1) < 0 ? nearest(x / unit) * unit : nearest(x * unit) / unit;
  };
}

template <typename Function>
Lowering onBits(Function function) {
  return promoted([=](const Expr& left, const Expr& right) {
    if (left.isReal()) fail(Status::InvalidInput, "it takes integers or booleans, not floats");
    return function(left, right);
  });
}

void addLogic(Lowerings& ops) {
  ops["eq"] = comparing(Comparison::Equal);
  ops["ne"] = comparing(Comparison::NotEqual);
  ops["lt"] = comparing(Comparison::Less);
  ops["le"] = comparing(Comparison::LessOrEqual);
  ops["gt"] = comparing(Comparison::Greater);
  ops["ge"] = comparing(Comparison::GreaterOrEqual);
  ops["bitwise_and"] = onBits(std::bit_and<>());
  ops["bitwise_or"] = onBits(std::bit_or<>());
  ops["logical_not"] = [](const Call& call) { return 1 - call.value(0, ElementType::Bool); };
  ops["bitwise_xor"] = onBits(std::bit_xor<>());
  ops["bitwise_not"] = [](const Call& call) {
    if (call.element(0) == ElementType::Float32)
      fail(Status::InvalidInput, "it takes integers or booleans, not floats");
    return ~call.value(0);
  };
  ops["bitwise_left_shift"] = ops["__lshift__"] = ops["__ilshift__"] =
      promoted([](const Expr& x, const Expr& bits) { return shifted(x, bits, /*isLeft=*/true); });
  ops["bitwise_right_shift"] = ops["__rshift__"] = ops["__irshift__"] =
      promoted([](const Expr& x, const Expr& bits) { return shifted(x, bits, /*isLeft=*/false); });
  ops["logical_and"] = ofTwo(ElementType::Bool, std::bit_and<>());
  ops["logical_or"] = ofTwo(ElementType::Bool, std::bit_or<>());
  ops["logical_xor"] = ofTwo(ElementType::Bool, std::bit_xor<>());
  ops["isnan"] = [](const Call& call) { return isNan(call.value(0)); };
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

}  // namespace

void addArithmeticLowerings(Lowerings& ops) {
  for (const auto add : {addArithmetic, addFunctions, addRoundings, addLogic, addActivations}) add(ops);
}

}  // namespace waferloom::csx
