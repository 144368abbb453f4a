#pragma once

#include "passes/pe/builder.h"
#include "passes/pe/placed_tensor.h"

namespace waferloom::pe {

struct ExchangeOptions {
  /// The second is used only where wavelets change colour to turn a corner.
  std::array<int, 2> colors = {0, 1};
  /// For receiving, sending and relaying. Roles that a PE cannot have in an exchange may share one.
  std::array<int, 3> microthreads = {0, 1, 2};
  /// Leaves the microthreads running.
  bool async = false;
  /// Likewise on the ports, which can then serve others meanwhile.
  bool asyncOnPorts = false;
  bool add = false;
  bool columnsFirst = false;
  /// Leaves out what starts from any other column.
  std::optional<Interval> columns;

  bool operator==(const ExchangeOptions&) const = default;
};

/// Gives every holder of `destination` its elements from the nearest holder of `source`. This one plan is the point-to-
/// point transfer, the broadcast, the all-gather, the transpose, the stream and the spill.
void exchange(Builder& builder, const PlacedTensor& source, const PlacedTensor& destination,
              const ExchangeOptions& options);

}  // namespace waferloom::pe
