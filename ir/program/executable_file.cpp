#include "ir/program/executable_file.h"

#include <zlib.h>

#include <nlohmann/json.hpp>

#include "ir/program/verify.h"
#include "support/error.h"
#include "support/files.h"
#include "support/json_integers.h"

namespace waferloom {
namespace {

// A structure is stored as its fields in order, since their names would be most of a large model's file. Naming too
// few or too many of them does not compile.
#define WAFERLOOM_STORE(Type, ...)                          \
  template <typename Value>                                 \
    requires std::same_as<std::remove_const_t<Value>, Type> \
  auto fieldsOf(Value& stored) {                            \
    auto& [__VA_ARGS__] = stored;                           \
    return std::tie(__VA_ARGS__);                           \
  }

WAFERLOOM_STORE(FloatFormat, exponentBits, mantissaBits)
WAFERLOOM_STORE(Rectangle, origin, size)
WAFERLOOM_STORE(AxisLayout, dims, spread, partial)
WAFERLOOM_STORE(Layout, rectangle, axes)
WAFERLOOM_STORE(Window, dim, size, slots, within)
WAFERLOOM_STORE(BufferType, shape, element, layout, window, half, copies)
WAFERLOOM_STORE(Origin, module, op, index, source, isBackward)
WAFERLOOM_STORE(Part, whole, dim, first, depth)
WAFERLOOM_STORE(Buffer, storage, type, name, address, origin, part, isBatch)
WAFERLOOM_STORE(Slice, dim, size, ahead, within)
WAFERLOOM_STORE(Routine::Operand, role, element, varies)
WAFERLOOM_STORE(Routine, source, operands, combine)
WAFERLOOM_STORE(Einsum, inputs, outputs)
WAFERLOOM_STORE(OpCounts, simple, special)
WAFERLOOM_STORE(Computation, kind, einsum, extents, combine, indexedDim, ops, isHalf, density)
WAFERLOOM_STORE(Kernel, computation, inputs, outputs, placement, slice, routine, whyPlaced)
WAFERLOOM_STORE(Movement, kind, source, destination, slice, async, add, background, density, columnsFirst)
WAFERLOOM_STORE(Wait, buffer, leaving)
WAFERLOOM_STORE(Loop, count, body)
WAFERLOOM_STORE(Phase, lag, turn)
WAFERLOOM_STORE(Parallel, regions)
WAFERLOOM_STORE(Repeat, count, body, samples)
WAFERLOOM_STORE(Instruction, action, origin)
WAFERLOOM_STORE(Program, name, buffers, routines, body, sramBytes, codeBytes)

WAFERLOOM_STORE(MicroBatchTrial, size, peakSramBytes, estimatedCycles)
WAFERLOOM_STORE(Alternative, microBatchSize, grid, peakSramBytes, estimatedCycles, forwardCycles)
WAFERLOOM_STORE(ModelWork, halfMultiplyAdds, wideMultiplyAdds)
WAFERLOOM_STORE(Executable, programs, sourceDigest, trials, whyUnsplit, work, alternatives, strategy, whyStrategy)

#undef WAFERLOOM_STORE

constexpr auto lastOf(Combine /*any*/) { return Combine::Max; }
constexpr auto lastOf(ElementType /*any*/) { return ElementType::Bool; }
constexpr auto lastOf(KernelKind /*any*/) { return KernelKind::Lookup; }
constexpr auto lastOf(MovementKind /*any*/) { return MovementKind::Reshard; }
constexpr auto lastOf(Routine::Role /*any*/) { return Routine::Role::CombinedOutput; }
constexpr auto lastOf(Storage /*any*/) { return Storage::Iota; }
constexpr auto lastOf(Strategy /*any*/) { return Strategy::Pipeline; }

template <typename Value>
concept Structure = requires(Value value) { fieldsOf(value); };
template <typename Value>
concept List = std::ranges::range<Value> && !std::same_as<Value, std::string>;
template <typename Value>
concept Optional = std::same_as<Value, std::optional<typename Value::value_type>>;
/// Stored as [index of the alternative, its value].
template <typename Value>
concept Variant = requires(Value value) { value.valueless_by_exception(); };

template <typename Value>
nlohmann::json pack(const Value& value) {
  if constexpr (Structure<Value>) {
    return std::apply([](const auto&... fields) { return nlohmann::json::array({pack(fields)...}); }, fieldsOf(value));
  } else if constexpr (List<Value>) {
    nlohmann::json::array_t items;
    items.reserve(value.size());
    for (const auto& item : value) items.push_back(pack(item));
    return items;
  } else if constexpr (Optional<Value>) {
    return value ? pack(*value) : nlohmann::json();
  } else if constexpr (Variant<Value>) {
    return std::visit([&](const auto& held) { return nlohmann::json::array({value.index(), pack(held)}); }, value);
  } else {
    return value;
  }
}

void requireFit(bool fits) {
  if (!fits) throw std::range_error("a list has the wrong length");
}

/// Throws one of the library's exceptions or `std::range_error` unless `value` can hold what is stored.
template <typename Value>
void unpack(const nlohmann::json& in, Value& value) {
  size_t index = 0;
  if constexpr (Structure<Value>) {
    std::apply([&](auto&... fields) { (unpack(in.at(index++), fields), ...); }, fieldsOf(value));
    requireFit(index == in.size());
  } else if constexpr (List<Value>) {
    if constexpr (requires { value.resize(0); }) value.resize(in.size());
    requireFit(in.is_array() && in.size() == value.size());
    for (auto& item : value) unpack(in[index++], item);
  } else if constexpr (Optional<Value>) {
    if (!in.is_null()) unpack(in, value.emplace());
  } else if constexpr (Variant<Value>) {
    index = integerIn(in.at(0), 0, std::variant_size_v<Value> - 1);
    [&]<size_t... Indices>(std::index_sequence<Indices...>) {
      ((index == Indices ? unpack(in.at(1), value.template emplace<Indices>()) : void()), ...);
    }(std::make_index_sequence<std::variant_size_v<Value>>());
  } else if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(integerIn(in, 0, static_cast<int64_t>(lastOf(value))));
  } else if constexpr (std::signed_integral<Value>) {
    value = static_cast<Value>(integerIn(in, std::numeric_limits<Value>::min(), std::numeric_limits<Value>::max()));
  } else {
    in.get_to(value);
  }
}

constexpr std::string_view kExecutableFormat = "waferloom executable";
constexpr int kExecutableVersion = 5;

uint64_t checksumOf(const std::vector<uint8_t>& bytes) { return crc32_z(0, bytes.data(), bytes.size()); }

/// The library's parser takes stack for each level, and memory for whatever length an array claims. So this walks
/// the items first. We write neither tags nor items of open length.
bool isModestCbor(std::span<const uint8_t> bytes) {
  constexpr size_t kDeepest = 128;
  enum Major : unsigned char { Bytes = 2, Text = 3, Array = 4, Map = 5, Tag = 6 };
  std::vector<uint64_t> itemsLeft = {1};
  while (!itemsLeft.empty()) {
    if (bytes.empty() || itemsLeft.size() > kDeepest) return false;
    const unsigned major = bytes.front() >> 5U;
    const unsigned minor = bytes.front() & 31U;
    const size_t width = minor < 24 ? 0 : 1U << (minor - 24);
    if (major == Tag || minor > 27 || width >= bytes.size()) return false;
    uint64_t length = width == 0 ? minor : 0;
    for (const uint8_t byte : bytes.subspan(1, width)) length = length << 8U | byte;
    bytes = bytes.subspan(1 + width);
    if (major >= Bytes && major <= Map && length > bytes.size()) return false;
    if (major == Bytes || major == Text) bytes = bytes.subspan(length);
    --itemsLeft.back();
    if (major == Array || major == Map) itemsLeft.push_back(major == Map ? 2 * length : length);
    while (!itemsLeft.empty() && itemsLeft.back() == 0) itemsLeft.pop_back();
  }
  return true;
}

}  // namespace

std::string encodeExecutable(const Executable& executable) {
  const std::vector<uint8_t> contents = nlohmann::json::to_cbor(pack(executable));
  std::string bytes;
  nlohmann::json::to_cbor({{"format", kExecutableFormat},
                           {"version", kExecutableVersion},
                           {"crc32", checksumOf(contents)},
                           {"contents", nlohmann::json::binary(contents)}},
                          bytes);
  return bytes;
}

Executable decodeExecutable(std::string_view bytes, const std::string& fileName) {
  constexpr std::string_view kUnreadable = "is damaged or not a waferloom executable";
  const auto refuse = [&](std::string_view reason) {
    fail(Status::InvalidInput, "{} {}; compile it again", fileName, reason);
  };
  const auto parse = [&](std::span<const uint8_t> cbor) {
    if (!isModestCbor(cbor)) refuse(kUnreadable);
    return nlohmann::json::from_cbor(cbor);
  };
  Executable executable;
  try {
    const nlohmann::json file = parse({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
    if (file.at("format").get<std::string>() != kExecutableFormat) refuse("is not a waferloom executable");
    int version = 0;
    unpack(file.at("version"), version);
    if (version != kExecutableVersion)
      refuse(fmt::format("has format version {}, and this build reads {}", version, kExecutableVersion));
    const std::vector<uint8_t>& contents = file.at("contents").get_binary();
    if (file.at("crc32") != checksumOf(contents)) refuse("is damaged");
    unpack(parse(contents), executable);
  } catch (const std::range_error&) {
    refuse(kUnreadable);
  } catch (const nlohmann::json::exception&) {
    refuse(kUnreadable);
  }
  for (const Program& program : executable.programs)
    if (const std::optional<Fault> fault = verify(program))
      refuse(fmt::format("is not valid: op {} of '{}' {}", fault->origin.index, program.name, fault->message));
  return executable;
}

void saveExecutable(const Executable& executable, const std::filesystem::path& path) {
  writeFile(path, encodeExecutable(executable));
}

Executable loadExecutable(const std::filesystem::path& path) { return decodeExecutable(readFile(path), path.string()); }

}  // namespace waferloom
