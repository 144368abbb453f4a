#pragma once

#include "ir/program/pe_directory.h"
#include "ir/program/wafer.h"

namespace waferloom::pe {

/// Throws, with the place, the first reason why `program` cannot run on `wafer`. What passes stays within its memory
/// and comes to an end, though that end may be a deadlock.
void verify(const Program& program, const Wafer& wafer);

/// As `verify`, for a stretch of a longer program. It must also leave nothing behind for the next: each router passes
/// on just as many wavelets as its neighbours and its core send, and each core takes all that reach it.
void verifyPiece(Program piece, const Wafer& wafer);

/// The parts of `verify`, in the order in which they run.
/// Each buffer, route and instruction by itself: bounds, SRAM, colours and queues.
void verifyParts(const Program& program, const Wafer& wafer);
/// Routes meet their neighbours' routes and their own PE's code.
void verifyRoutes(const Program& program, const Directory& directory);

}  // namespace waferloom::pe
