#pragma once

#include "support/yaml.h"
#include "trainer/data_loader.h"

namespace waferloom::zoo {

/// What a language model takes.
struct TextShape {
  int64_t length = 0;
  int64_t vocabSize = 0;
};

/// `TextDataProcessor`: the bytes of any files, joined and cut into samples that do not overlap.
std::shared_ptr<const Dataset> readTextData(YamlMap& loader, const TextShape& shape);

/// A language model's batch from tokens [batch, length + 1].
Tensors nextTokenBatch(const at::Tensor& tokens);

}  // namespace waferloom::zoo
