#include <algorithm>
#include <set>

#include "ir/program/pe_verify.h"
#include "ir/program/verify.h"
#include "support/error.h"
#include "support/text.h"

namespace waferloom::pe {
namespace {

constexpr int64_t kLargestCount = std::numeric_limits<int32_t>::max();

class PartChecker {
 public:
  PartChecker(const Program& program, const Wafer& wafer) : program_(program), wafer_(wafer) {}

  void check() {
    if (program_.size[kX] < 1 || program_.size[kY] < 1 ||
        !Rectangle{.size = wafer_.size}.encloses({.size = program_.size}))
      refuse("a {} program does not lie on {}, which has {} PEs", waferloom::toString(program_.size), wafer_.name,
             waferloom::toString(wafer_.size));
    checkKernels();
    for (const Buffer& buffer : program_.local.buffers) check(buffer);
    for (const Route& route : program_.routes) check(route);
    for (const Code& code : program_.codes) check(code);
  }

 private:
  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail(Status::InvalidInput, "{}: {}", program_.places.at(place_), fmt::format(format, std::forward<Args>(args)...));
  }

  void requireBelow(std::string_view what, int64_t number, int64_t count) const {
    if (number < 0 || number >= count) refuse("{} {} does not exist; they run from 0 to {}", what, number, count - 1);
  }

  void requireCount(std::string_view what, int64_t count) const {
    if (count < 1 || count > kLargestCount) refuse("{} must be from 1 to {}, not {}", what, kLargestCount, count);
  }

  static int64_t sliceCount(const Kernel& kernel) {
    const Shape& extents = kernel.computation.extents;
    const std::optional<Slice>& slice = kernel.slice;
    const bool isSliced = slice && slice->size > 0 && slice->size <= kMostElements &&
                          contains(allDims(extents.size()), slice->dim) &&
                          without(slice->within, allDims(extents.size())).empty();
    return isSliced ? slice->count(extents) : 1;
  }

  /// As the grid's verifier does, which wants a sliced kernel in its loop.
  void checkKernels() {
    waferloom::Program looped = program_.local;
    for (waferloom::Instruction& instruction : looped.body)
      if (const auto& kernel = std::get<Kernel>(instruction.action); kernel.slice)
        instruction.action = Loop{sliceCount(kernel), {instruction}};
    if (const std::optional<Fault> fault = verifyInstructions(looped)) {
      place_ = fault->origin.index;
      refuse("this op {}", fault->message);
    }
  }

  void check(const Buffer& buffer) {
    place_ = buffer.origin.index;
    if (const auto bytes = static_cast<double>(buffer.type.tensorBytes());
        buffer.storage == Storage::External && bytes > wafer_.externalCapacityBytes)
      refuse("{} takes {}, and {} has {} of external memory", describe(buffer), formatBytes(bytes), wafer_.name,
             formatBytes(wafer_.externalCapacityBytes));
    if (!buffer.hasTiles()) return;
    if (!Rectangle{.size = program_.size}.encloses(buffer.type.layout->rectangle))
      refuse("{} lies outside the program's {} PEs", describe(buffer), waferloom::toString(program_.size));
    if (!buffer.address) refuse("{} needs an address, as in `at 0`", describe(buffer));
    const int64_t alignment = std::max<int64_t>(4, waferloom::byteSize(buffer.type.element));
    if (*buffer.address < program_.local.codeBytes || *buffer.address % alignment != 0)
      refuse("{} starts at byte {}, which must be a multiple of {} and at least {}", describe(buffer), *buffer.address,
             alignment, program_.local.codeBytes);
    if (*buffer.address > wafer_.usableSramBytes() - buffer.type.bytesPerPe())
      refuse("{} lies beyond SRAM: it takes {} bytes from address {}, and a PE of {} has {}", describe(buffer),
             withCommas(buffer.type.bytesPerPe()), withCommas(*buffer.address), wafer_.name,
             withCommas(wafer_.usableSramBytes()));
  }

  void check(const Span& span) const {
    if (span.begin < kPortRow)
      refuse("nothing is at {}; counting starts at 0, or for the row of ports at -1", span.begin);
    if (!span.isPossible())
      refuse("{}:{}:{} is empty or impossible; write begin:end or begin:end:step", span.begin, span.end, span.step);
  }

  /// Returns the smallest rectangle around the set.
  Rectangle check(const PeSet& pes) const {
    std::optional<Rectangle> bounds;
    for (const auto& [xs, ys] : pes) {
      check(xs);
      check(ys);
      const Rectangle patch = {{xs.begin, ys.begin}, {xs.last() - xs.begin + 1, ys.last() - ys.begin + 1}};
      if (!program_.area().encloses(patch))
        refuse("{} lies outside the program's {} PEs", nameOf({xs.begin < 0 ? xs.begin : xs.last(), ys.last()}),
               waferloom::toString(program_.size));
      bounds = bounds.value_or(patch).around(patch);
    }
    if (!bounds) refuse("this op is on no PE");
    return *bounds;
  }

  void check(const Route& route) {
    place_ = route.place;
    check(route.pes);
    requireBelow("colour", route.color, wafer_.colors);
    if (route.steps.empty()) refuse("a route needs a step, such as `ramp -> east`");
    for (const RouteStep& step : route.steps) {
      if (step.wavelets) requireCount("the wavelets of a step", *step.wavelets);
      if (!step.wavelets && &step != &route.steps.back())
        refuse(
            "colour clash: a colour takes from one side at a time; say with `for N` when each step but the last ends");
      if (step.from != Ramp && (step.to & bitOf(step.from)))
        refuse("a wavelet from the {} cannot be sent straight back", toString(step.from));
    }
  }

  void check(const Code& code) {
    place_ = code.place;
    code_ = &code;
    bounds_ = check(code.pes);
    if (bounds_.origin[kY] == kPortRow && bounds_.size[kY] > 1) refuse("ports and PEs cannot share code");
    if (code.tasks.empty() || code.tasks.size() > kMostTasks) refuse("code needs from 1 to {} tasks", kMostTasks);
    for (task_ = 0; task_ < std::ssize(code.tasks); ++task_) check(code.tasks[task_].body, 0);
    const QueueUse queues(code);
    checkQueues("input", queues.inputs, wafer_.inputQueueWords.size());
    checkQueues("output", queues.outputs, wafer_.outputQueueWords.size());
  }

  void checkQueues(std::string_view kind, const QueueUse::Colors& colors, size_t queues) {
    if (colors.size() <= queues) return;
    place_ = colors[queues].second;
    refuse("this code needs {} {} queues, one for each colour, and a PE of {} has {}", colors.size(), kind, wafer_.name,
           queues);
  }

  bool isOnPorts() const { return bounds_.origin[kY] == kPortRow; }

  void check(const Block& block, int depth) {
    for (const Instruction& instruction : block) {
      place_ = instruction.place;
      std::visit([&](const auto& action) { this->check(action, depth); }, instruction.action);
    }
  }

  void check(const Repeat& repeat, int depth) {
    requireCount("the count", repeat.count);
    if (depth == kDeepestRepeat) refuse("repeats nest at most {} deep", kDeepestRepeat);
    if (repeat.body.empty()) refuse("there is nothing to repeat");
    check(repeat.body, depth + 1);
  }

  void check(const Wait& wait, int /*depth*/) const { requireBelow("microthread", wait.microthread, kMicrothreads); }

  /// With no way back to an earlier task, every program ends.
  void check(const Activate& activate, int /*depth*/) const {
    requireBelow("task", activate.task, std::ssize(code_->tasks));
    if (activate.task <= task_)
      refuse("a task can activate only those written after it, and '{}' is not; use pe.repeat for a loop",
             code_->tasks[activate.task].name);
  }

  void check(const Barrier& /*barrier*/, int /*depth*/) const {
    if (!isOnPorts()) refuse("only ports have a barrier; PEs wait for each other's wavelets");
  }

  void check(const Call& call, int /*depth*/) const {
    requireBelow("kernel", call.kernel, std::ssize(program_.local.body));
    const Kernel& kernel = program_.kernel(call);
    requireBelow("slice", call.slice, sliceCount(kernel));
    if (!kernel.placement && !isOnPorts()) refuse("this kernel has no `on`, so only a port can call it");
    if (kernel.placement && !kernel.placement->rectangle.encloses(bounds_))
      refuse("this kernel is on <{}>, and some of the PEs that call it are not",
             waferloom::toString(*kernel.placement));
  }

  void check(const Vector& vector, int depth) const {
    if (vector.sources.size() != sourceCount(vector.opcode))
      refuse("{} takes {} sources, not {}", toString(vector.opcode), sourceCount(vector.opcode), vector.sources.size());
    if (vector.scalar == Scalar::I8 && vector.opcode != Opcode::Copy) refuse("i8 can only be copied");
    if (halvesOf(vector.scalar) && (vector.opcode != Opcode::Copy || !vector.usesFabric()))
      refuse("pairs can only be copied to or from a colour");
    if (vector.microthread) requireBelow("microthread", *vector.microthread, kMicrothreads);
    if (vector.microthread && !vector.usesFabric()) refuse("only an instruction with a colour can be async");
    if (vector.then && !vector.microthread) refuse("`then` needs `async`; otherwise use pe.activate");
    if (vector.then) check(Activate{*vector.then}, depth);

    std::set<int> colors;
    for (const Operand& source : vector.sources) {
      std::visit([&](const auto& operand) { this->checkOperand(operand, vector); }, source);
      if (const auto* color = std::get_if<Color>(&source); color != nullptr && !colors.insert(color->number).second)
        refuse("colour {} is read twice", color->number);
    }
    std::visit([&](const auto& operand) { this->checkOperand(operand, vector); }, vector.destination);
    if (vector.length == 0) refuse("no operand gives the number of elements; add `length N`");
    requireCount("the length", vector.length);
    const auto* memory = std::get_if<Memory>(&vector.destination);
    if (std::holds_alternative<Constant>(vector.destination)) refuse("a constant cannot be written");
    const bool holdsOne =
        memory != nullptr ? memory->size() == 1 : std::holds_alternative<Register>(vector.destination);
    if (holdsOne && vector.length > 1) refuse("the destination holds one element, not {}", vector.length);
  }

  void checkOperand(const Color& color, const Vector& /*vector*/) const {
    requireBelow("colour", color.number, wafer_.colors);
  }
  void checkOperand(const Register& held, const Vector& vector) const {
    if (halvesOf(vector.scalar)) refuse("a register holds no pairs");
    requireBelow("register", held.number, kRegisters);
  }
  void checkOperand(const Constant& /*constant*/, const Vector& vector) const {
    if (vector.scalar == Scalar::I8 || halvesOf(vector.scalar)) refuse("{} has no constants", toString(vector.scalar));
  }

  void checkOperand(const Memory& memory, const Vector& vector) const {
    requireBelow("buffer", memory.buffer, std::ssize(program_.local.buffers));
    if (memory.offsetRegister) requireBelow("register", *memory.offsetRegister, kRegisters);
    const Buffer& buffer = program_.local.buffers[memory.buffer];
    const std::optional<Layout>& layout = buffer.type.layout;
    if (buffer.storage == Storage::Iota) refuse("an iota has no memory; only kernels can read it");
    if (buffer.part) refuse("a part has no memory of its own; name its whole");
    if (buffer.type.half ? halvesOf(vector.scalar) != buffer.type.half && vector.scalar != Scalar::F32
                         : halvesOf(vector.scalar).has_value())
      refuse("{} cannot be moved as {}", describe(buffer), toString(vector.scalar));
    if (!layout && !isOnPorts()) refuse("{} is in external memory, which only ports reach", describe(buffer));
    if (layout && !layout->rectangle.encloses(bounds_))
      refuse("{} is on <{}>, and some of the PEs that run this code are not", describe(buffer),
             waferloom::toString(*layout));
    const int64_t elements = buffer.type.hostBytesPerPe() / byteSize(vector.scalar);
    for (const Span& run : memory.runs) {
      check(run);
      if (run.step > kLargestCount / byteSize(vector.scalar)) refuse("a step of {} is too long", run.step);
      if (run.begin < 0 || run.last() >= elements)
        refuse("element {} lies outside {}, which has {} here", run.begin < 0 ? run.begin : run.last(),
               describe(buffer), elements);
    }
    if (const int64_t positions = positionsPerElement(vector.scalar);
        (memory.size() != 1 || positions > 1) && memory.size() != vector.length * positions)
      refuse("operands differ in length: one has {} elements, and another {}", memory.size(), vector.length);
  }

  const Program& program_;
  const Wafer& wafer_;
  int place_ = program_.place;
  const Code* code_ = nullptr;
  Rectangle bounds_;
  int task_ = 0;
};

}  // namespace

void verifyParts(const Program& program, const Wafer& wafer) { PartChecker(program, wafer).check(); }

void verify(const Program& program, const Wafer& wafer) {
  verifyParts(program, wafer);
  verifyRoutes(program, Directory(program));
}

}  // namespace waferloom::pe
