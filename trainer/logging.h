// Where spdlog's lines go: to stdout in Model Zoo's form, and to the log file of the run.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace waferloom {

/// Replaces spdlog's default logger, once, and keeps its level. Of a launcher's ranks, only the first then logs,
/// unless that level is DEBUG.
void startLogging();
/// Gives the text for stdout to `write` instead. Null undoes that.
void redirectConsole(std::function<void(const std::string&)> write);

/// While it lives, lines also go to a file, starting with those logged before, as while the config was read.
class LogFile {
 public:
  explicit LogFile(const std::filesystem::path& path);
  ~LogFile();
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;

  /// Takes the lines back from a log that was opened since.
  void resume() const;

 private:
  std::filesystem::path path_;
};

/// To the file only: showing an error is for whoever catches it.
void logFailure(const std::string& message);

/// On a terminal, keeps `text` beneath the log's lines. Empty text removes it.
void showStatusLine(const std::string& text);

}  // namespace waferloom
