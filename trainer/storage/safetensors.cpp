// The safetensors format: the length of a JSON header in 8 bytes, that header, and each tensor's bytes.
#include <ATen/ops/empty.h>

#include <cstring>
#include <fstream>

#include "support/files.h"
#include "support/json_integers.h"
#include "trainer/storage/readers.h"
#include "trainer/storage/tensor_types.h"

namespace waferloom {
namespace {

constexpr int64_t kLengthBytes = sizeof(int64_t);

State::Tensor describeEntry(const std::filesystem::path& path, const std::string& name, const Settings& entry,
                            int64_t dataStart) {
  const std::string typeName = entry.at("dtype");
  const TensorType* type = findTensorType(&TensorType::safetensorsName, typeName);
  if (type == nullptr)
    fail(Status::Unsupported, "{}: '{}' has the type {}, which waferloom does not read", path.string(), printable(name),
         printable(typeName));
  const std::vector<int64_t> sizes = integersIn(entry.at("shape"));
  const int64_t begin = integerIn(entry.at("data_offsets").at(0));
  const int64_t end = integerIn(entry.at("data_offsets").at(1));
  if (begin < 0 || end < begin || std::cmp_greater(end, file_size(path) - dataStart))
    refuseAsDamaged(path, fmt::format("'{}' lies beyond its end, so it may have been cut short", name));
  if (static_cast<double>(end - begin) != claimedBytes(sizes, type->scalar))
    refuseAsDamaged(path, fmt::format("the shape of '{}' does not fit its {} bytes", name, end - begin));
  return {sizes, type->scalar, [=] {
            const at::Tensor tensor = at::empty(sizes, at::dtype(type->scalar));
            std::ifstream file(path, std::ios::binary);
            if (!file.seekg(dataStart + begin).read(static_cast<char*>(tensor.data_ptr()), end - begin))
              refuseAsDamaged(path, fmt::format("'{}' cannot be read", name));
            return tensor;
          }};
}

}  // namespace

StateFile openSafetensors(const std::filesystem::path& path) {
  constexpr int64_t kLongestHeader = 100'000'000;
  std::ifstream file(path, std::ios::binary);
  int64_t headerBytes = 0;
  file.read(reinterpret_cast<char*>(&headerBytes), kLengthBytes);
  if (!file || headerBytes < 0 || std::cmp_greater(headerBytes, file_size(path) - kLengthBytes))
    refuseAsDamaged(path, "it ends within its header");
  if (headerBytes > kLongestHeader)
    refuseAsDamaged(path, fmt::format("its header has more than the format's {} bytes", withCommas(kLongestHeader)));
  std::string text(headerBytes, '\0');
  file.read(text.data(), headerBytes);
  State::Map tensors;
  try {
    const Settings header = parseShallowJson(text);
    for (const auto& [name, entry] : header.items())
      if (name != "__metadata__")
        tensors.entries.emplace_back(name, describeEntry(path, name, entry, kLengthBytes + headerBytes));
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    refuseAsDamaged(path, fmt::format("its header cannot be read ({})", error.what()));
  }
  StateFile opened = {.format = "safetensors"};
  opened.state.set("model", State(std::move(tensors)));
  return opened;
}

void saveSafetensors(const State& tensors, const std::filesystem::path& path) {
  // Widest first, so that each is aligned in a file that is mapped into memory.
  std::vector<std::pair<std::string, State::Tensor>> ordered;
  for (const auto& [name, leaf] : tensors.leaves()) {
    if (leaf->as<State::Tensor>() == nullptr)
      fail(Status::Unsupported, "'{}' is {}, and safetensors holds only tensors", printable(name), leaf->describe());
    ordered.emplace_back(name, *leaf->as<State::Tensor>());
  }
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& entry) { return c10::elementSize(entry.second.type); });

  Settings header = {{"__metadata__", {{"format", "pt"}}}};
  int64_t end = 0;
  for (const auto& [name, tensor] : ordered) {
    const int64_t begin = std::exchange(end, end + static_cast<int64_t>(claimedBytes(tensor.sizes, tensor.type)));
    header[name] = {{"dtype", requireTensorType(tensor.type).safetensorsName},
                    {"shape", tensor.sizes},
                    {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  text.append(-text.size() % kLengthBytes, ' ');

  publishFile(path, [&](const std::filesystem::path& draft) {
    std::ofstream file(draft, std::ios::binary);
    const int64_t headerBytes = std::ssize(text);
    file.write(reinterpret_cast<const char*>(&headerBytes), kLengthBytes) << text;
    for (const auto& [name, tensor] : ordered) {
      const at::Tensor data = tensor.read().contiguous();
      file.write(static_cast<const char*>(data.const_data_ptr()), static_cast<std::streamsize>(data.nbytes()));
    }
    file.close();
    if (!file) fail(Status::RunFailed, "cannot write {}: {}", path.string(), std::strerror(errno));
  });
}

}  // namespace waferloom
