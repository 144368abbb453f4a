// Between a data set and a model's `Inputs`.
#pragma once

#include "trainer/inputs.h"
#include "zoo/data/source.h"

namespace waferloom::zoo {

/// Its batches have just the arrays that the model takes, in the model's types. A shape or a value that the model
/// cannot take is an error that names the sample's place. `settings` are added to the source's.
std::shared_ptr<const Dataset> checkedAgainst(const Inputs& inputs, SourcePtr source, const Settings& settings);

/// The shape of one sample, with these values for extents that have a name.
std::vector<int64_t> shapeOf(const Input& input, const std::map<std::string, int64_t>& extents);

/// Zeros in the shapes of a batch, which take no memory. It is for tracing a step where there is no data.
std::shared_ptr<const Dataset> standInFor(const Inputs& inputs, const std::map<std::string, int64_t>& extents);

}  // namespace waferloom::zoo
