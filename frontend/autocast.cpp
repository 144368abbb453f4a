#include "frontend/autocast.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/function.h>
#include <torch/library.h>

#include <atomic>

namespace waferloom::csx {
namespace {

constexpr auto kAutocastKey = c10::DispatchKey::AutocastPrivateUse1;
thread_local bool activationsStayWide = true;

/// Activation checkpointing repeats forward ops in the backward pass, and restores only PyTorch's own autocast state.
bool staysWide() {
  static std::atomic<bool> inLastForwardOp = true;
  if (!torch::autograd::get_current_node()) inLastForwardOp = activationsStayWide;
  return inLastForwardOp;
}

/// The last three depend on `keepsActivationsWide`.
enum class Cast : unsigned char { Narrow, Widen, Embedding, Norm, Softmax };

void cast(std::span<c10::IValue> values, at::ScalarType type) {
  for (c10::IValue& value : values)
    if (value.isTensor() && at::autocast::is_eligible(value.toTensor(), at::kPrivateUse1))
      value = value.toTensor().to(type);
}

/// Autocast stays on beneath the op, so the products inside attention are narrowed too.
template <Cast Rule>
void castOperands(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const at::ScalarType half = at::autocast::get_autocast_dtype(at::kPrivateUse1);
  const std::span operands = std::span(*stack).last(op.schema().arguments().size());
  const bool isWide = staysWide();
  if (Rule == Cast::Narrow || (Rule == Cast::Embedding && !isWide)) cast(operands, half);
  if (Rule == Cast::Widen || Rule == Cast::Norm || (Rule == Cast::Softmax && isWide)) cast(operands, at::kFloat);
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kAutocastKey), stack);
  if (Rule == Cast::Norm && !isWide) cast(std::span(*stack).last(1), half);
}

class AutocastRules {
 public:
  AutocastRules() {
    everything_.fallback(torch::CppFunction::makeFallthrough());
    add<Cast::Narrow>(
        {"addmm", "baddbmm", "bmm", "convolution", "linear", "matmul", "mm", "scaled_dot_product_attention"});
    add<Cast::Narrow>(
        {"conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input"});
    add<Cast::Widen>({"binary_cross_entropy_with_logits", "cumsum", "group_norm", "huber_loss", "kl_div", "l1_loss",
                      "logsumexp", "smooth_l1_loss", "softplus"});
    add<Cast::Widen>({"cross_entropy_loss", "exp", "linalg_vector_norm", "log", "log_softmax.int", "mean", "mean.dim",
                      "mse_loss", "native_layer_norm", "nll_loss", "pow.Scalar", "pow.Tensor_Scalar",
                      "pow.Tensor_Tensor", "reciprocal", "rsqrt", "sum", "sum.dim_IntList"});
    add<Cast::Embedding>({"embedding"});
    add<Cast::Norm>({"layer_norm"});
    add<Cast::Softmax>({"_safe_softmax", "softmax.int"});
  }

 private:
  template <Cast Rule>
  void add(std::initializer_list<const char*> names) {
    for (const char* name : names) aten_.impl(name, torch::CppFunction::makeFromBoxedFunction<castOperands<Rule>>());
  }

  torch::Library everything_{torch::Library::IMPL, "_", kAutocastKey, __FILE_NAME__, __LINE__};
  torch::Library aten_{torch::Library::IMPL, "aten", kAutocastKey, __FILE_NAME__, __LINE__};
};

}  // namespace

Autocast::Autocast(c10::Device device, at::ScalarType type, bool keepsActivationsWide)
    : device_(device.type()),
      wasEnabled_(at::autocast::is_autocast_enabled(device_)),
      outerType_(at::autocast::get_autocast_dtype(device_)),
      outerKeepsActivationsWide_(std::exchange(activationsStayWide, keepsActivationsWide)) {
  at::autocast::set_autocast_enabled(device_, true);
  at::autocast::set_autocast_dtype(device_, type);
}

Autocast::~Autocast() {
  // The CPU's cache holds casts of weights that are about to change.
  at::autocast::clear_cache();
  at::autocast::set_autocast_enabled(device_, wasEnabled_);
  at::autocast::set_autocast_dtype(device_, outerType_);
  activationsStayWide = outerKeepsActivationsWide_;
}

void registerAutocastRules() { [[maybe_unused]] static const AutocastRules* const kRules = new AutocastRules; }

}  // namespace waferloom::csx
