// An event file is a series of TFRecords, each a protobuf `Event`. The few fields that scalars need are encoded here,
// which spares the build TensorFlow's schemas and their compiler.
#include <crc32c/crc32c.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "trainer/callbacks/loggers.h"
#include "trainer/trainer.h"

namespace waferloom {
namespace {
namespace proto {

template <typename Number>
std::string littleEndian(Number number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

// A field starts with its number and, in the low three bits, how it is encoded.
std::string field(unsigned number, int64_t value) { return varint(number << 3U) + varint(value); }
std::string field(unsigned number, double value) { return varint(number << 3U | 1U) + littleEndian(value); }
std::string field(unsigned number, float value) { return varint(number << 3U | 5U) + littleEndian(value); }
std::string field(unsigned number, const std::string& bytes) {
  return varint(number << 3U | 2U) + varint(bytes.size()) + bytes;
}

enum Event : unsigned char { WallTime = 1, Step = 2, FileVersion = 3, Summary = 5, SessionLog = 7 };
constexpr unsigned kSummaryValue = 1;
constexpr unsigned kValueTag = 1;
constexpr unsigned kValueNumber = 2;
constexpr unsigned kSessionStatus = 1;
constexpr int64_t kSessionStarted = 1;

std::string withChecksum(const std::string& bytes) {
  return bytes + littleEndian<uint32_t>(std::rotr(crc32c::Crc32c(bytes), 15) + 0xa282ead8U);
}

}  // namespace proto

double secondsSinceEpoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

void TensorBoardLogger::setup(Trainer& trainer) {
  if (!folder_) folder_ = trainer.options().backend.modelDir / "events";
}

void TensorBoardLogger::onFitPrepared(Trainer& trainer) { restartStep_ = trainer.globalStep() + 1; }

void TensorBoardLogger::onTrainStart(Trainer& trainer) {
  if (trainer.isFirstRank()) openOnce();
}

void TensorBoardLogger::openOnce() {
  if (!path_.empty()) return;
  // TensorBoard reads a folder's files in the order of their names.
  path_ = folder_.value_or("events") /
          fmt::format("events.out.tfevents.{:.6f}.waferloom.{}", secondsSinceEpoch(), getpid());
  writeFile(path_, "");
  file_.open(path_, std::ios::binary);
  append(0, proto::field(proto::FileVersion, std::string("brain.Event:2")));
}

void TensorBoardLogger::append(int64_t step, const std::string& content) {
  const std::string event =
      proto::field(proto::WallTime, secondsSinceEpoch()) + proto::field(proto::Step, step) + content;
  file_ << proto::withChecksum(proto::littleEndian<uint64_t>(event.size())) << proto::withChecksum(event);
}

void TensorBoardLogger::logMetrics(const Scalars& metrics, int64_t step) {
  openOnce();
  if (const std::optional<int64_t> first = std::exchange(restartStep_, std::nullopt))
    append(*first, proto::field(proto::SessionLog, proto::field(proto::kSessionStatus, proto::kSessionStarted)));
  std::string summary;
  for (const auto& [name, value] : metrics)
    summary += proto::field(proto::kSummaryValue, proto::field(proto::kValueTag, name) +
                                                      proto::field(proto::kValueNumber, static_cast<float>(value)));
  if (!summary.empty()) append(step, proto::field(proto::Summary, summary));
  // So that a curve can be watched as it grows.
  flush();
}

void TensorBoardLogger::flush() {
  if (!file_.is_open() || file_.flush()) return;
  spdlog::warn("Cannot write {}: {}; it ends here", path_.string(), std::strerror(errno));
  file_.close();
}

}  // namespace waferloom
