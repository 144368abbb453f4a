#include "ir/program/executable_file.h"

#include <zlib.h>

#include <nlohmann/json.hpp>

#include "ir/program/verify.h"
#include "support/error.h"
#include "support/files.h"

namespace nlohmann {

template <typename Value>
struct adl_serializer<std::optional<Value>> {
  static void to_json(json& out, const std::optional<Value>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<Value>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<Value>());
  }
};

/// As [index of the alternative, its value].
template <typename... Values>
struct adl_serializer<std::variant<Values...>> {
  static void to_json(json& out, const std::variant<Values...>& variant) {
    std::visit([&](const auto& value) { out = json::array({variant.index(), value}); }, variant);
  }
  static void from_json(const json& in, std::variant<Values...>& variant) {
    size_t index = 0;
    ((in.at(0) == index++ ? void(variant = in.at(1).get<Values>()) : void()), ...);
  }
};

}  // namespace nlohmann

namespace waferloom {

namespace {

template <typename... Fields>
void pack(nlohmann::json& out, const Fields&... fields) {
  out = nlohmann::json::array();
  out.get_ref<nlohmann::json::array_t&>().reserve(sizeof...(fields));
  (out.emplace_back(fields), ...);
}

template <typename... Fields>
void unpack(const nlohmann::json& in, Fields&... fields) {
  size_t index = 0;
  (in.at(index++).get_to(fields), ...);
}

}  // namespace

// A structure is stored as its fields in order, since their names would be most of a large model's file. Naming too
// few or too many of them does not compile.
#define WAFERLOOM_STORE(Type, ...)                               \
  static void to_json(nlohmann::json& out, const Type& value) {  \
    const auto& [__VA_ARGS__] = value;                           \
    pack(out, __VA_ARGS__);                                      \
  }                                                              \
  static void from_json(const nlohmann::json& in, Type& value) { \
    auto& [__VA_ARGS__] = value;                                 \
    unpack(in, __VA_ARGS__);                                     \
  }

// Declared ahead because instructions nest.
static void to_json(nlohmann::json& out, const Instruction& value);
static void from_json(const nlohmann::json& in, Instruction& value);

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

namespace {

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
  const std::vector<uint8_t> contents = nlohmann::json::to_cbor(executable);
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
    if (const int version = file.at("version"); version != kExecutableVersion)
      refuse(fmt::format("has format version {}, and this build reads {}", version, kExecutableVersion));
    const std::vector<uint8_t>& contents = file.at("contents").get_binary();
    if (file.at("crc32") != checksumOf(contents)) refuse("is damaged");
    parse(contents).get_to(executable);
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
