#include "trainer/storage/state_file.h"

#include <cstring>
#include <fstream>

#include "trainer/storage/readers.h"

namespace waferloom {

double claimedBytes(const std::vector<int64_t>& sizes, at::ScalarType type) {
  auto bytes = static_cast<double>(c10::elementSize(type));
  for (const int64_t size : sizes) bytes *= static_cast<double>(size);
  return std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }) || bytes > 0x1p53 ? -1 : bytes;
}

Settings parseShallowJson(std::string_view text) {
  return Settings::parse(text, [](int depth, Settings::parse_event_t /*event*/, const Settings& /*parsed*/) {
    if (constexpr int kDeepest = 128; depth > kDeepest) throw std::runtime_error("its JSON is nested too deeply");
    return true;
  });
}

StateFile openStateFile(const std::filesystem::path& path) {
  if (std::error_code ignored; is_directory(path, ignored))
    fail(Status::InvalidInput, "{} is a folder; a checkpoint file is needed", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(Status::InvalidInput, "cannot read {}: {}", path.string(), std::strerror(errno));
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
