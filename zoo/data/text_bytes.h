// Text as bytes to train on, which must not depend on the editor that saved it.
#pragma once

#include "zoo/data/shards.h"

namespace waferloom::zoo {

/// Warns, once, of text in an older encoding, whose accents are other bytes than UTF-8's.
class Utf8Watch {
 public:
  explicit Utf8Watch(std::filesystem::path path) : path_(std::move(path)) {}
  /// Each piece that `TextFile` gives, in order.
  void see(std::string_view piece);

 private:
  std::filesystem::path path_;
  int64_t line_ = 1;
  bool hasWarned_ = false;
};

/// The bytes that `TextFile` gives. If they are not the file's own, they are held in memory.
ArrayPtr openText(const std::filesystem::path& path);

}  // namespace waferloom::zoo
