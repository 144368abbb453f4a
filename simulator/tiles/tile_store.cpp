#include "simulator/tiles/tile_store.h"

#include "ir/program/liveness.h"
#include "simulator/host_memory.h"
#include "support/error.h"

namespace waferloom {

TileStore::TileStore(const Program& program, const GridSize& blockSize, ExternalMemory& external, int64_t hostBytes)
    : program_(program), blockSize_(blockSize), tiles_(program.buffers.size()) {
  for (const Buffer& buffer : program.buffers) {
    tilings_.push_back(&tilingFor(buffer.type.shape, buffer.type.layout.value_or(Layout()), blockSize));
    slotBytes_.push_back(buffer.type.slotElements() * byteSize(buffer.type.element));
  }
  if (isPerPe()) sram_.emplace(program);
  requireHostMemory(program, blockSize, tileBytes(), hostBytes);

  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.part) continue;
    if (!hasPlannedAddress(id)) tiles_[id].resize(tilingOf(id).blockCount() * buffer.type.copies);
    if (buffer.storage == Storage::Iota)
      tiles_[id][0] = {.view = View::rowMajor(buffer.type.shape, 0, 1), .isWritten = true};
    if (!buffer.isPersistent()) continue;
    const int64_t address = addressOf(external.tensor(buffer.name, buffer.type.hostBytes()).data());
    tiles_[id][0] = {.view = View::rowMajor(buffer.type.shape, address, byteSize(buffer.type.element)),
                     .isWritten = true};
  }
  if (sram_) sram_->allocate();
}

int64_t TileStore::tileBytes() const {
  std::vector<int64_t> transient(program_.buffers.size());
  int64_t bytes = sram_ ? sram_->hostBytes() : 0;
  for (BufferId id = 0; id < std::ssize(program_.buffers); ++id) {
    const Buffer& buffer = program_.buffers[id];
    if (buffer.storage == Storage::Iota || buffer.part || hasPlannedAddress(id)) continue;
    if (!buffer.isPersistent())
      transient[id] = tilingOf(id).totalElementCount() * byteSize(buffer.type.element) * buffer.type.copies;
    bytes += tilingOf(id).blockCount() * int64_t{sizeof(Tile)};
  }
  // Streamed tiles share external memory.
  walk(program_.body, [&](const Instruction& instruction) {
    if (const auto* movement = std::get_if<Movement>(&instruction.action))
      if (movement->kind == MovementKind::Stream && !movement->background) transient[movement->destination] = 0;
  });
  return bytes + findPeak(liveRanges(program_), transient).bytes;
}

const Tiling& TileStore::tilingFor(const Shape& shape, const Layout& layout, const GridSize& blockSize) {
  return tilingCache_.try_emplace({shape, layout, blockSize}, shape, layout, blockSize).first->second;
}

View TileStore::plannedView(BufferId id, const BlockIndex& pe, int64_t slice) const {
  const Buffer& buffer = program_.buffers[id];
  const std::optional<Window>& window = buffer.type.window;
  const auto [x, y] = tilingOf(id).layout().rectangle.origin;
  const int64_t sram = sram_->of({x + pe[kX], y + pe[kY]}, buffer.addressOfCopy(buffer.copyIn(rounds_)));
  const int64_t slot = window ? slice % window->slots : 0;
  return tilingOf(id).view(pe, sram + slot * slotBytes_[id], byteSize(buffer.type.element), window, slice);
}

TileStore::Place TileStore::placeOf(BufferId buffer) const {
  if (!program_.buffers[buffer].type.layout) return {buffer};
  return {program_.wholeOf(buffer), program_.offsetsOf(buffer, rounds_)};
}

View TileStore::read(BufferId buffer, const BlockIndex& block, int64_t slice) const {
  if (program_.buffers[buffer].part)
    return read(program_.wholeOf(buffer), block, slice).from(program_.offsetsOf(buffer, rounds_));
  if (hasPlannedAddress(buffer)) return plannedView(buffer, block, slice);
  const Tile& tile = tiles_[buffer][program_.buffers[buffer].type.layout ? tileNumberOf(buffer, block) : 0];
  if (!tile.isWritten) fail(Status::RunFailed, "{} is read before it is written", describe(program_.buffers[buffer]));
  return tile.view;
}

View TileStore::write(BufferId buffer, const BlockIndex& block, int64_t slice) {
  const Buffer& declared = program_.buffers[buffer];
  if (declared.part) return write(program_.wholeOf(buffer), block, slice).from(program_.offsetsOf(buffer, rounds_));
  // Off the wafer nothing shares a tile that can still change, so it is written in place.
  if (hasPlannedAddress(buffer) || (!declared.type.layout && tiles_[buffer][0].isWritten))
    return read(buffer, block, slice);
  const int64_t elementBytes = byteSize(declared.type.element);
  Tile& tile = tileOf(buffer, block);
  tile.replaced = std::exchange(tile.storage, allocateBytes(tilingOf(buffer).elementCount(block) * elementBytes));
  tile.view = tilingOf(buffer).view(block, addressOf(tile.storage.get()), elementBytes);
  tile.isWritten = true;
  return tile.view;
}

View TileStore::amend(BufferId buffer, const BlockIndex& block) {
  return hasPlannedAddress(buffer) || tileOf(buffer, block).isWritten ? read(buffer, block, 0)
                                                                      : write(buffer, block, 0);
}

void TileStore::share(BufferId source, const BlockIndex& sourceBlock, BufferId destination, const BlockIndex& block) {
  Tile& tile = tileOf(destination, block) = tileOf(program_.wholeOf(source), sourceBlock);
  tile.view = tile.view.from(program_.offsetsOf(source, rounds_));
}

void TileStore::release(BufferId buffer) {
  if (const Buffer& declared = program_.buffers[buffer]; !declared.isPersistent() && declared.storage != Storage::Iota)
    std::ranges::fill(tiles_[buffer], Tile());
}

}  // namespace waferloom
