#include "zoo/sample_text.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>
#include <spdlog/spdlog.h>

#include <sstream>

#include "support/error.h"
#include "support/random.h"
#include "trainer/trainer.h"
#include "zoo/data/text_data.h"

namespace waferloom::zoo {
namespace {

constexpr const char* kGeneratePass = "generate";

class SampleText final : public Callback {
 public:
  SampleText(const TextShape& shape, std::string prompt, int64_t length, double temperature)
      : shape_(shape), length_(length), temperature_(temperature), prompt_(std::move(prompt)) {}

  void onFitPrepared(Trainer& trainer) override {
    trainer.backend().prepareForward(kGeneratePass, batchOf(prompt_), {"logits"});
  }

  void onFitEnd(Trainer& trainer) override {
    Backend& backend = trainer.backend();
    std::string text = prompt_;
    for (int64_t i = 0; i < length_; ++i) {
      const at::Tensor logits = backend.forward(kGeneratePass, batchOf(text)).at("logits");
      text += draw(logits[0][std::ssize(contextOf(text)) - 1], random::uniform(backend.randomState().seed, i));
    }
    // An undertrained model writes any byte, and some of those are commands to a terminal.
    std::ranges::replace_if(text, [](unsigned char byte) { return byte != '\n' && (byte < ' ' || byte > '~'); }, '?');
    spdlog::info("A sample from the model:");
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) spdlog::info("  > {}", line);
  }

 private:
  std::string_view contextOf(std::string_view text) const {
    return text.substr(std::max<int64_t>(0, std::ssize(text) - shape_.length));
  }

  /// The model is causal, so the padding after the context changes nothing before it.
  Tensors batchOf(std::string_view text) const {
    const at::Tensor tokens = at::zeros({1, shape_.length + 1}, at::kInt);
    std::ranges::transform(contextOf(text), tokens.data_ptr<int32_t>(), [](unsigned char byte) { return byte; });
    return nextTokenBatch(tokens);
  }

  char draw(const at::Tensor& logits, float uniform) const {
    constexpr int64_t kByteValues = 256;
    const at::Tensor scores = logits.slice(0, 0, kByteValues).to(at::kDouble);
    if (!scores.isfinite().all().item<bool>())
      fail(Status::RunFailed, "the trained model's logits are not finite; try a lower learning rate");
    if (temperature_ == 0) return static_cast<char>(scores.argmax().item<int64_t>());
    const at::Tensor cumulative = ((scores - scores.max()) / temperature_).softmax(0).cumsum(0);
    return static_cast<char>(std::min((cumulative < uniform).sum().item<int64_t>(), cumulative.size(0) - 1));
  }

  TextShape shape_;
  int64_t length_;
  double temperature_;
  std::string prompt_;
};

struct SampleTextConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  std::optional<std::string> prompt =
      field("prompt", types::text(), kUnset, "The text to continue; by default a line end");
  int64_t length = field("length", types::integer(), 200, "The bytes to draw");
  double temperature = field("temperature", types::nonNegative(), 0.8, "0 always takes the likeliest");

  std::shared_ptr<Callback> build(const CallbackContext& context) const override {
    if (!context.text) place().invalid("needs a language model");
    const std::string start = prompt.value_or("\n");
    const int64_t vocabSize = context.text->vocabSize;
    if (start.empty() ||
        std::ranges::any_of(start, [&](unsigned char byte) { return std::cmp_greater_equal(byte, vocabSize); }))
      placeOf("prompt").invalid(fmt::format("needs at least one byte, and none above {}", vocabSize - 1));
    return std::make_shared<SampleText>(*context.text, start, length, temperature);
  }
};

}  // namespace

void addSampleText(Registry<CallbackConfig>& registry) {
  registry.add<SampleTextConfig>({"SampleText"}, "After training, prints text from a model whose tokens are bytes");
}

}  // namespace waferloom::zoo
