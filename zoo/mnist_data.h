#pragma once

#include "support/yaml.h"
#include "trainer/data_loader.h"

namespace waferloom::zoo {

/// `MNISTDataProcessor`: IDX images and labels under the names that MNIST and Fashion-MNIST use.
std::shared_ptr<const Dataset> readMnistData(YamlMap& loader);

}  // namespace waferloom::zoo
