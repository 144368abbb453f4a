// The lexical rules that `.kgraph` and `.paint` files share.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "support/error.h"

namespace waferloom::contest {

/// One line, taken apart from left to right. Blanks may stand between any two of its words, numbers and signs.
class Statement {
 public:
  Statement(std::string place, std::string text) : place_(std::move(place)), text_(std::move(text)) {}

  /// "A.kgraph:12".
  const std::string& place() const { return place_; }
  bool contains(std::string_view text) const { return text_.find(text) != std::string::npos; }
  bool isAtEnd();

  /// Skips `sign` if that comes next.
  bool accept(std::string_view sign);
  void expect(std::string_view sign);
  void expectEnd();
  /// Letters, digits and underscores.
  std::string word(std::string_view meaning);
  int64_t integer(std::string_view meaning, int64_t least, int64_t most);
  /// All up to `sign`, which is skipped too, or else to the end.
  std::string upTo(std::string_view sign);

  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail(Status::InvalidInput, "{}: {}", place_, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  [[noreturn]] void refuseNext(std::string_view expected);

  std::string place_;
  std::string text_;
  size_t next_ = 0;
};

/// Without the blank lines.
struct Statements {
  std::vector<Statement> outsideComments;
  std::vector<Statement> inFirstComment;
};
Statements readStatements(const std::filesystem::path& path);

}  // namespace waferloom::contest
