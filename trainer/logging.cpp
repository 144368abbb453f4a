#include "trainer/logging.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <cstring>
#include <fstream>
#include <mutex>

#include "support/terminal.h"
#include "trainer/ranks/launch.h"

namespace waferloom {
namespace {

/// Python's spelling of the level, as in Model Zoo's logs.
class LevelName final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/, spdlog::memory_buf_t& line) override {
    constexpr std::array<std::string_view, 6> kNames = {"DEBUG", "DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"};
    line.append(kNames.at(message.level));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<LevelName>(); }
};

class RunSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  RunSink() {
    auto formatter = std::make_unique<spdlog::pattern_formatter>();
    formatter->add_flag<LevelName>('*').set_pattern("%Y-%m-%d %H:%M:%S,%e %*:   %v");
    formatter_ = std::move(formatter);
  }

  void open(const std::filesystem::path& path) {
    const std::scoped_lock lock(mutex_);
    file_ = std::ofstream(path, std::ios::app);
    path_ = path;
    toFile(std::exchange(backlog_, {}));
  }

  void redirect(std::function<void(const std::string&)> write) {
    const std::scoped_lock lock(mutex_);
    write_ = std::move(write);
  }

  void close(const std::filesystem::path& path) {
    const std::scoped_lock lock(mutex_);
    if (path != path_) return;
    file_.close();
    path_.clear();
  }

  void logToFile(const spdlog::details::log_msg& message) {
    const std::scoped_lock lock(mutex_);
    if (!path_.empty()) toFile(formatted(message));
  }

  void setStatus(const std::string& text) {
    const std::scoped_lock lock(mutex_);
    const size_t columns = rank_ == 0 ? terminalColumns(stdout) : 0;
    toConsole("", columns > 0 ? text.substr(0, columns - 1) : "");
  }

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (rank_ > 0 && !spdlog::should_log(spdlog::level::debug)) return;
    const std::string line = (rank_ > 0 ? fmt::format("[rank {}] ", rank_) : "") + formatted(message);
    toFile(line);
    toConsole(message.level >= spdlog::level::warn ? inked(line, Ink::Yellow, stdout) : line, status_);
  }
  void flush_() override {}

 private:
  std::string formatted(const spdlog::details::log_msg& message) {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    return {line.data(), line.size()};
  }

  void toConsole(const std::string& lines, const std::string& status) {
    const std::string text = (status_.empty() ? "" : "\r\x1b[K") + lines + status;
    if (write_) {
      write_(text);
    } else {
      std::fwrite(text.data(), 1, text.size(), stdout);
      std::fflush(stdout);
    }
    status_ = status;
  }

  /// A log that cannot be written is no reason to lose the run.
  void toFile(const std::string& lines) {
    constexpr size_t kLongestBacklog = 1 << 16;
    if (path_.empty()) {
      if (backlog_.size() < kLongestBacklog) backlog_ += lines;
    } else if (file_.is_open() && !(file_ << lines << std::flush)) {
      fmt::print(stderr, "warning: cannot write {}: {}; it ends here\n", path_.string(), std::strerror(errno));
      file_.close();
    }
  }

  int rank_ = Launch::from().rank;
  std::filesystem::path path_;
  std::ofstream file_;
  std::string backlog_;
  std::string status_;
  std::function<void(const std::string&)> write_;
};

RunSink& runSink() {
  static const std::shared_ptr<RunSink> kSink = [] {
    auto sink = std::make_shared<RunSink>();
    const auto logger = std::make_shared<spdlog::logger>("waferloom", sink);
    logger->set_level(spdlog::get_level());
    spdlog::set_default_logger(logger);
    return sink;
  }();
  return *kSink;
}

}  // namespace

void startLogging() { runSink(); }

void redirectConsole(std::function<void(const std::string&)> write) { runSink().redirect(std::move(write)); }

LogFile::LogFile(const std::filesystem::path& path) : path_(std::filesystem::absolute(path)) { resume(); }
LogFile::~LogFile() { runSink().close(path_); }
void LogFile::resume() const { runSink().open(path_); }

void logFailure(const std::string& message) { runSink().logToFile({"", spdlog::level::err, message}); }
void showStatusLine(const std::string& text) { runSink().setStatus(text); }

}  // namespace waferloom
