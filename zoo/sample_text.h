#pragma once

#include "trainer/callbacks/catalog.h"

namespace waferloom::zoo {

/// `SampleText`: after training, prints text from a model whose tokens are bytes.
void addSampleText(Registry<CallbackConfig>& registry);

}  // namespace waferloom::zoo
