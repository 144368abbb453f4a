#include "zoo/models/model_config.h"

#include "zoo/models/bert.h"
#include "zoo/models/decoder_config.h"
#include "zoo/models/fc_mnist.h"
#include "zoo/models/t5.h"
#include "zoo/models/vit.h"

namespace waferloom::zoo {

Registry<ModelConfig>& modelRegistry() {
  static auto registry = [] {
    Registry<ModelConfig> all("model", {"bert/classifier", "bert/extractive_summarization", "bert/token_classifier",
                                        "dino", "dit", "dpo", "dpr", "esm2", "llava", "multimodal_simple"});
    all.add<Gpt2Config>({"gpt2"}, "A decoder of tokens");
    all.add<Gpt3Config>(
        {"gpt3", "bloom", "btlm", "gemma2", "jais", "llama", "mistral", "mixtral", "santacoder", "starcoder"},
        "The same decoder; the name switches nothing on");
    all.add<GptJConfig>({"gptj", "falcon", "gpt-neox"}, "A decoder whose attention and feed-forward run side by side");
    all.add<BertConfig>({"bert"}, "An encoder that predicts masked tokens and the next sentence");
    all.add<T5Config>({"t5", "transformer"}, "An encoder and a decoder");
    all.add<VitConfig>({"vision_transformer"}, "An encoder that classifies images by their patches");
    all.add<FcMnistConfig>({"fc_mnist"}, "A multilayer perceptron for 28x28 images in ten classes");
    return all;
  }();
  return registry;
}

}  // namespace waferloom::zoo
