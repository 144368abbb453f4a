#pragma once

#include "trainer/trainer.h"
#include "zoo/text_data.h"

namespace waferloom::zoo {

/// The `SampleText` callback: after training, prints what a byte-level language model writes on from a prompt.
std::shared_ptr<Callback> readSampleText(YamlMap& arguments, const TextShape& shape);

}  // namespace waferloom::zoo
