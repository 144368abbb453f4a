// How a tensor gets from the layout in which a kernel leaves it to those in which others read it.
// wl-choose-layouts prices these decisions and wl-insert-collectives carries them out.
#pragma once

#include "ir/program/executable.h"
#include "passes/options.h"

namespace waferloom {

/// The layout to which partial results are reduced, and in which they then stay until their last use.
/// `firstUse` is what their first reader needs, if that is known.
Layout restingLayout(const BufferType& produced, const std::optional<Layout>& firstUse);

/// Where a tensor arrives from another stage and waits: as its first reader needs it, but without the copies.
Layout landingLayout(const BufferType& firstUse);

/// Whether a converted copy should wait for a second reader, `kernelsApart` after the first, or be made again.
bool worthKeeping(const BufferType& copy, int64_t kernelsApart, const CompileOptions& options);

/// A tensor that every column wants would pass whole through each port. Where that is much slower, it is streamed to
/// this layout instead, a share to each column, and copied on the wafer.
std::optional<Layout> stopoverFor(const BufferType& needed, const CompileOptions& options);

/// From external memory, by way of a stopover if there is one.
double streamCycles(const BufferType& needed, const CompileOptions& options);

/// A gather if every PE keeps what it has, or else a reshard.
MovementKind conversionKind(const Shape& shape, const Layout& from, const Layout& to);

}  // namespace waferloom
