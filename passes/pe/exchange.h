#pragma once

#include "passes/pe/builder.h"
#include "passes/pe/placed_tensor.h"

namespace waferloom::pe {

struct ExchangeOptions {
  /// The second is used only where wavelets change colour to turn a corner.
  std::array<int, 2> colors = {0, 1};
  /// The first of three: for receiving, sending and relaying. A stream needs only the first.
  int microthread = 0;
  /// Leaves the microthreads running. Ports never do.
  bool async = false;
  bool add = false;
};

/// Gives every holder of `destination` its elements from the nearest holder of `source`. This one plan is the point-to-
/// point transfer, the broadcast, the all-gather, the transpose, the stream and the spill.
///
/// Returns the microthreads that it used, a bit for each.
unsigned exchange(Builder& builder, const PlacedTensor& source, const PlacedTensor& destination,
                  const ExchangeOptions& options);

}  // namespace waferloom::pe
