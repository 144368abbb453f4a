#include "trainer/storage/state_file.h"

#include "support/files.h"
#include "support/json_limits.h"
#include "trainer/storage/readers.h"

namespace waferloom {

double claimedBytes(const std::vector<int64_t>& sizes, at::ScalarType type) {
  // With a zero among them the other extents still multiply into strides.
  auto span = static_cast<double>(c10::elementSize(type));
  for (const int64_t size : sizes) span *= static_cast<double>(std::max<int64_t>(size, 1));
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }) || span > 0x1p53) return -1;
  return std::ranges::count(sizes, 0) > 0 ? 0 : span;
}

Settings parseShallowJson(std::string_view text) {
  if (const std::optional<std::string> excess = excessOf(text)) throw std::runtime_error("its JSON " + *excess);
  return Settings::parse(text);
}

StateFile openStateFile(const std::filesystem::path& path) {
  std::ifstream file = openFile(path);
  std::string start(9, '\0');
  file.read(start.data(), std::ssize(start));
  if (start.starts_with("\x89HDF\r\n\x1a\n")) return openMdl(path);
  if (start.back() == '{') return openSafetensors(path);
  if (start.starts_with("PK\x03\x04") || start.starts_with("\x80\x02"))
    fail(
        Status::Unsupported,
        "{} comes from torch.save, and reading it would mean unpickling it. If you trust it, convert it in Python with "
        "safetensors.torch.save_file",
        path.string());
  refuseAsDamaged(path, file.gcount() == 0 ? "it is empty" : "it starts as neither an HDF5 nor a safetensors file");
}

const State* findMetadata(const State& checkpoint, std::string_view key) {
  const State* history = checkpoint.find(kMetadataKey);
  return history == nullptr || history->items().empty() ? nullptr : history->items().back().find(key);
}

void readThrough(const State& state) {
  for (const auto& [key, leaf] : state.leaves())
    if (const auto* tensor = leaf->as<State::Tensor>()) tensor->read();
}

}  // namespace waferloom
