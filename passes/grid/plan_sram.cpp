// Gives each SRAM buffer an address, above the code, that no buffer alive at the same time on the same PEs uses.
// Each goes into the lowest gap that takes it, in whichever of a few orders leaves the least waste.
//
// Needs:  grid programs with all their buffers.
// Leaves: an address on every alloc, and each program's code size.
#include <algorithm>
#include <map>
#include <set>

#include "ir/grid/export.h"
#include "ir/program/liveness.h"
#include "passes/cost/code_bytes.h"
#include "passes/grid/sram_overflow.h"
#include "passes/passes.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace waferloom {
namespace {

/// That of the rectangle with most. Kernels that differ only in their operands share code.
int64_t codeBytesOf(const Program& program, const Wafer& wafer) {
  std::set<std::tuple<Rectangle, KernelKind, int>> loaded;
  std::map<Rectangle, int64_t> bytes;
  int64_t mostBytes = 0;
  walk(program.body, [&](const Instruction& instruction) {
    const auto* kernel = std::get_if<Kernel>(&instruction.action);
    if (kernel == nullptr || !kernel->placement) return;
    const Rectangle& rectangle = kernel->placement->rectangle;
    if (!loaded.emplace(rectangle, kernel->computation.kind, kernel->routine).second) return;
    const OpCounts& ops = kernel->computation.ops;
    bytes[rectangle] += kernelCodeBytes(wafer, ops.simple + ops.special);
    mostBytes = std::max(mostBytes, bytes[rectangle]);
  });
  return roundUp(mostBytes, kAddressAlignment);
}

struct Tenant {
  Buffer* buffer;
  Rectangle rectangle;
  Interval life;
  int64_t bytes;
  int64_t address = 0;
};

/// From the largest.
std::vector<Tenant> tenantsOf(Program& program) {
  std::vector<Tenant> tenants;
  for (auto [buffer, life] : llvm::zip(program.buffers, liveRanges(program)))
    if (buffer.hasTiles())
      tenants.push_back(
          {&buffer, buffer.type.layout.value().rectangle, life, roundUp(buffer.type.bytesPerPe(), kAddressAlignment)});
  std::ranges::stable_sort(tenants, std::greater(), &Tenant::bytes);
  return tenants;
}

/// Returns the end of the highest.
int64_t placeInOrder(std::vector<Tenant>& tenants, int64_t firstAddress) {
  // A large model has too many buffers to compare each with all, so they are listed by the periods in which they live.
  constexpr int64_t kInstructionsPerPeriod = 64;
  std::vector<std::vector<const Tenant*>> byPeriod;
  std::vector<Interval> taken;
  int64_t end = firstAddress;
  for (Tenant& tenant : tenants) {
    const Interval periods = {tenant.life.begin / kInstructionsPerPeriod,
                              ceilDiv(tenant.life.end, kInstructionsPerPeriod)};
    byPeriod.resize(std::max<size_t>(byPeriod.size(), periods.end));
    taken.clear();
    for (int64_t period = periods.begin; period < periods.end; ++period) {
      for (const Tenant* other : byPeriod[period])
        if (std::max(other->life.begin / kInstructionsPerPeriod, periods.begin) == period &&
            overlap(other->life, tenant.life) && other->rectangle.overlaps(tenant.rectangle))
          taken.push_back({other->address, other->address + other->bytes});
      byPeriod[period].push_back(&tenant);
    }
    std::ranges::sort(taken, {}, &Interval::begin);
    tenant.address = firstAddress;
    for (const Interval& other : taken) {
      if (other.begin >= tenant.address + tenant.bytes) break;
      tenant.address = std::max(tenant.address, other.end);
    }
    end = std::max(end, tenant.address + tenant.bytes);
  }
  return end;
}

void assignAddresses(const std::vector<Tenant>& tenants, int64_t firstAddress) {
  using Priority = int64_t (*)(const Tenant&);
  // Longest-lived first stacks the tensors that are saved for the backward pass without gaps.
  constexpr std::array<Priority, 3> kPriorities = {
      [](const Tenant& tenant) { return tenant.bytes; }, [](const Tenant& tenant) { return tenant.life.size(); },
      [](const Tenant& tenant) { return tenant.bytes * tenant.life.size(); }};
  int64_t lowestEnd = std::numeric_limits<int64_t>::max();
  for (const Priority priority : kPriorities) {
    std::vector<Tenant> plan = tenants;
    std::ranges::stable_sort(plan, std::greater(), priority);
    const int64_t end = placeInOrder(plan, firstAddress);
    if (end >= lowestEnd) continue;
    lowestEnd = end;
    for (const Tenant& tenant : plan) tenant.buffer->address = tenant.address;
  }
}

/// Those on different PEs are planned apart, each in the order that suits them.
std::vector<std::vector<Tenant>> byNeighbourhood(const std::vector<Tenant>& tenants) {
  std::vector<Rectangle> areas;
  for (const Tenant& tenant : tenants) {
    Rectangle area = tenant.rectangle;
    const auto meets = [&](const Rectangle& other) { return other.overlaps(area); };
    for (auto other = std::ranges::find_if(areas, meets); other != areas.end();
         other = std::ranges::find_if(areas, meets)) {
      area = area.around(*other);
      areas.erase(other);
    }
    areas.push_back(area);
  }
  std::vector<std::vector<Tenant>> groups;
  for (const Rectangle& area : areas)
    std::ranges::copy_if(tenants, std::back_inserter(groups.emplace_back()),
                         [&](const Tenant& tenant) { return area.encloses(tenant.rectangle); });
  return groups;
}

/// Blames the largest buffer that is alive when SRAM is fullest.
[[noreturn]] void reportOverflow(const Program& program, const std::vector<Tenant>& tenants, const Wafer& wafer) {
  std::vector<Interval> lives;
  std::vector<int64_t> sizes;
  for (const Tenant& tenant : tenants) {
    lives.push_back(tenant.life);
    sizes.push_back(tenant.bytes);
  }
  const int64_t moment = findPeak(lives, sizes).instruction;
  const auto isAlive = [&](const Tenant& tenant) { return overlap(tenant.life, {moment, moment + 1}); };
  const auto alive = std::ranges::find_if(tenants, isAlive);
  const Tenant& largest = alive != tenants.end() ? *alive : tenants.front();
  const GridSize& size = largest.rectangle.size;
  throw SramOverflow(
      fmt::format("the model does not fit on a {} grid of {}: '{}' needs {} bytes per PE, and {} are available. The "
                  "largest of the {} tensors alive at that point is {}{}, with {} bytes per PE; code takes {}",
                  toString(size), wafer.name, program.name, withCommas(program.peakSramBytes()),
                  withCommas(program.sramBytes), std::ranges::count_if(tenants, isAlive), describe(*largest.buffer),
                  inModule(largest.buffer->origin), withCommas(largest.buffer->type.bytesPerPe()),
                  withCommas(program.codeBytes)),
      std::make_shared<const Program>(program));
}

}  // namespace

void planSram(mlir::ModuleOp module, const CompileOptions& options) {
  for (grid::ProgramOp op : module.getOps<grid::ProgramOp>()) {
    grid::ExportedProgram exported = grid::exportProgram(op);
    Program& program = exported.program;
    program.codeBytes = codeBytesOf(program, options.wafer);
    const std::vector<Tenant> tenants = tenantsOf(program);
    for (const std::vector<Tenant>& neighbours : byNeighbourhood(tenants))
      assignAddresses(neighbours, program.codeBytes);
    if (program.peakSramBytes() > program.sramBytes) reportOverflow(program, tenants, options.wafer);

    op.setCodeBytes(program.codeBytes);
    for (const Tenant& tenant : tenants)
      mlir::cast<grid::AllocOp>(exported.opAt(tenant.buffer->origin)).setAddress(tenant.buffer->address);
  }
}

}  // namespace waferloom
