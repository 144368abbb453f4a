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

// Declared ahead because instructions nest.
static void to_json(nlohmann::json& out, const Instruction& instruction);
static void from_json(const nlohmann::json& in, Instruction& instruction);

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rectangle, origin, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AxisLayout, dims, spread, partial)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layout, rectangle, axes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Window, dim, size, slots)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BufferType, shape, element, layout, window)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Origin, module, op, index)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Buffer, storage, type, name, address, origin)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Slice, dim, size, ahead)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Routine::Operand, role, element, varies)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Routine, source, operands, combine)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Einsum, inputs, outputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpCounts, simple, special)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Computation, kind, einsum, extents, combine, indexedDim, ops)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Kernel, computation, inputs, outputs, placement, slice, routine)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Movement, kind, source, destination, slice, async, add)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Wait, buffer)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Loop, count, body)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parallel, regions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Program, name, buffers, routines, body, sramBytes, codeBytes)

static void to_json(nlohmann::json& out, const Instruction& instruction) {
  out = {{"action", instruction.action}, {"origin", instruction.origin}};
}

static void from_json(const nlohmann::json& in, Instruction& instruction) {
  in.at("action").get_to(instruction.action);
  in.at("origin").get_to(instruction.origin);
}

namespace {

constexpr std::string_view kExecutableFormat = "waferloom executable";
constexpr int kExecutableVersion = 1;

uint64_t checksumOf(const std::vector<uint8_t>& bytes) { return crc32_z(0, bytes.data(), bytes.size()); }

}  // namespace

void saveExecutable(const Executable& executable, const std::filesystem::path& path) {
  const std::vector<uint8_t> programs = nlohmann::json::to_cbor(executable.programs);
  std::string bytes;
  nlohmann::json::to_cbor({{"format", kExecutableFormat},
                           {"version", kExecutableVersion},
                           {"source_digest", executable.sourceDigest},
                           {"crc32", checksumOf(programs)},
                           {"programs", nlohmann::json::binary(programs)}},
                          bytes);
  writeFile(path, bytes);
}

Executable loadExecutable(const std::filesystem::path& path) {
  const auto refuse = [&](std::string_view reason) {
    fail(Status::InvalidInput, "{} {}; compile it again", path.string(), reason);
  };
  Executable executable;
  try {
    const nlohmann::json file = nlohmann::json::from_cbor(readFile(path));
    if (file.at("format").get<std::string>() != kExecutableFormat) refuse("is not a waferloom executable");
    if (const int version = file.at("version"); version != kExecutableVersion)
      refuse(fmt::format("has format version {}, and this build reads {}", version, kExecutableVersion));
    const std::vector<uint8_t>& programs = file.at("programs").get_binary();
    if (file.at("crc32") != checksumOf(programs)) refuse("is damaged");
    executable.sourceDigest = file.value("source_digest", "");
    nlohmann::json::from_cbor(programs).get_to(executable.programs);
  } catch (const nlohmann::json::exception&) {
    refuse("is damaged or not a waferloom executable");
  }
  for (const Program& program : executable.programs)
    if (const std::optional<Fault> fault = verify(program))
      refuse(fmt::format("is not valid: op {} of '{}' {}", fault->origin.index, program.name, fault->message));
  return executable;
}

}  // namespace waferloom
