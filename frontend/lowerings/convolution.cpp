// A convolution is a product of its weights and its input's windows. That relates three tensors, each of which follows
// from the other two: hence the op, its transposed form, and all their gradients.
#include <fmt/ranges.h>

#include "frontend/lowerings/slices.h"
#include "frontend/lowerings/windows.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

/// In the terms of a convolution that is not transposed: an image, weights [outputs, inputs of a group, window...], and
/// the response.
class Convolution {
 public:
  Convolution(const Call& call, const Shape& input, const Shape& weight)
      : call_(call), groups_(call[call.at("groups")].toInt()), weight_(weight), image_(input), response_(input) {
    const bool isTransposed = call.flag(call.at("transposed"));
    if (input.size() != weight.size() || input.size() < 3 || groups_ < 1 || weight[0] % groups_ != 0 ||
        input[1] != (isTransposed ? weight[0] : weight[1] * groups_))
      fail(Status::InvalidInput, "an input {} does not fit weights {} in {} groups", input, weight, groups_);
    image_[1] = weight[1] * groups_;
    response_[1] = weight[0];
    for (size_t axis = 0, dim = 2; dim < input.size(); ++axis, ++dim) {
      const auto setting = [&](std::string_view name) { return call.along(call.at(name), axis); };
      const Sliding sliding = {weight[dim], setting("stride"), setting("padding"), setting("dilation")};
      if (isTransposed) {
        image_[dim] = (input[dim] - 1) * sliding.stride - 2 * sliding.padding + sliding.dilation * (sliding.size - 1) +
                      setting("output_padding") + 1;
        if (image_[dim] < 1) fail(Status::InvalidInput, "its padding leaves nothing of an input {}", input);
      } else {
        response_[dim] = sliding.countIn(input[dim]);
      }
      taps_.push_back(sliding.taps(response_[dim]));
    }
  }

  Expr response(const Expr& image, const Expr& weight) const {
    return sumOfParts([&](const Windows& windows, const Run& part) {
      const Expr taps = windows.unfold(grouped(image, 1));
      return multiply(Role::Windows, taps, Role::Weight, grouped(takeRun(weight, 2, part), 0)).reshape(response_);
    });
  }

  Expr image(const Expr& response, const Expr& weight) const {
    return sumOfParts([&](const Windows& windows, const Run& part) {
      const Expr left = grouped(response, 1);
      return windows.fold(multiply(Role::Response, left, Role::Weight, grouped(takeRun(weight, 2, part), 0)))
          .reshape(image_);
    });
  }

  Expr weight(const Expr& image, const Expr& response) const {
    return sumOfParts([&](const Windows& windows, const Run& part) {
      const Expr taps = windows.unfold(grouped(image, 1));
      const Expr slice = multiply(Role::Response, grouped(response, 1), Role::Windows, taps);
      return putRun(slice.reshape(replacing(weight_, 2, {part.count})), 2, part, weight_[2]);
    });
  }

 private:
  enum class Role : unsigned char { Windows, Weight, Response };

  /// The letters: a sample, a group, its inputs, its outputs, and then for each axis a position and a tap.
  Dims subscriptsOf(Role role) const {
    Dims dims = role == Role::Weight ? Dims{1, 3, 2} : Dims{0, 1, role == Role::Windows ? 2 : 3};
    for (const int axis : allDims(taps_.size())) {
      if (role != Role::Weight) dims.push_back(4 + 2 * axis);
      if (role != Role::Response) dims.push_back(5 + 2 * axis);
    }
    return dims;
  }

  /// Gives the third.
  Expr multiply(Role leftRole, const Expr& left, Role rightRole, const Expr& right) const {
    const auto third = static_cast<Role>(3 - static_cast<int>(leftRole) - static_cast<int>(rightRole));
    return product(Einsum{{subscriptsOf(leftRole), subscriptsOf(rightRole)}, {subscriptsOf(third)}}.toString(), left,
                   right);
  }

  Expr grouped(const Expr& tensor, int dim) const {
    return tensor.reshape(replacing(tensor.shape(), dim, {groups_, tensor.shape()[dim] / groups_}));
  }

  /// A window in space would give the product more dimensions than a kernel has, so that goes plane by plane.
  Expr sumOfParts(const std::function<Expr(const Windows&, const Run& part)>& term) const {
    const int64_t depth = taps_.size() < 3 ? weight_[2] : 1;
    std::optional<Expr> total;
    for (int64_t first = 0; first < weight_[2]; first += depth) {
      std::vector<Taps> taps = taps_;
      for (std::vector<Tap>& row : taps.front()) row = {row.begin() + first, row.begin() + first + depth};
      const Expr part = term(Windows(call_, {image_.begin() + 2, image_.end()}, taps), {first, depth});
      total = total ? *total + part : part;
    }
    return total.value();
  }

  const Call& call_;
  int64_t groups_;
  Shape weight_;
  Shape image_;
  Shape response_;
  std::vector<Taps> taps_;
};

Expr convolve(const Call& call) {
  const Convolution convolution(call, call.shape(0), call.shape(1));
  const Expr input = call.value(0);
  const Expr weight = call.value(1);
  const Expr output = call.flag(6) ? convolution.image(input, weight) : convolution.response(input, weight);
  if (!call.has(2)) return output;
  if (call.shape(2) != Shape{output.shape()[1]})
    fail(Status::InvalidInput, "its bias is {}, for {} channels", call.shape(2), output.shape()[1]);
  return output + call.real(2).broadcast(output.shape(), {1});
}

Results convolveBackward(const Call& call) {
  const Convolution convolution(call, call.shape(1), call.shape(2));
  const Expr gradient = call.real(0);
  const bool isTransposed = call.flag(7);
  const c10::List<bool> wanted = call[10].toBoolList();
  Results gradients(3);
  if (wanted[1])
    gradients[1] =
        isTransposed ? convolution.weight(gradient, call.real(1)) : convolution.weight(call.real(1), gradient);
  if (wanted[2]) gradients[2] = gradient.sum(without(allDims(gradient.rank()), {1}));
  if (wanted[0])
    gradients[0] =
        isTransposed ? convolution.response(gradient, call.real(2)) : convolution.image(gradient, call.real(2));
  return gradients;
}

}  // namespace

void addConvolutionLowerings(Lowerings& ops) {
  ops["convolution"] = convolve;
  ops["convolution_backward"] = convolveBackward;
}

}  // namespace waferloom::csx
