#include "tools/contest/statements.h"

#include <algorithm>
#include <utility>

#include "support/text.h"
#include "support/text_file.h"

namespace waferloom::contest {
namespace {

constexpr std::string_view kWordLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

}  // namespace

bool Statement::isAtEnd() {
  next_ = std::min(text_.find_first_not_of(" \t", next_), text_.size());
  return next_ == text_.size();
}

bool Statement::accept(std::string_view sign) {
  const bool isNext = !isAtEnd() && std::string_view(text_).substr(next_).starts_with(sign);
  if (isNext) next_ += sign.size();
  return isNext;
}

void Statement::expect(std::string_view sign) {
  if (!accept(sign)) refuseNext(fmt::format("'{}'", sign));
}

void Statement::expectEnd() {
  if (!isAtEnd()) refuseNext("the end of the line");
}

std::string Statement::word(std::string_view meaning) {
  if (isAtEnd() || kWordLetters.find(text_[next_]) == std::string_view::npos) refuseNext(meaning);
  const size_t begin = std::exchange(next_, std::min(text_.find_first_not_of(kWordLetters, next_), text_.size()));
  return text_.substr(begin, next_ - begin);
}

int64_t Statement::integer(std::string_view meaning, int64_t least, int64_t most) {
  const std::string expected = fmt::format("{}, a whole number from {} to {}", meaning, least, withCommas(most));
  const size_t begin = next_;
  const std::optional<int64_t> number = parseInteger(word(expected));
  if (number && *number >= least && *number <= most && !accept(".")) return *number;
  next_ = begin;
  refuseNext(expected);
}

std::string Statement::upTo(std::string_view sign) {
  const size_t end = std::min(text_.find(sign, next_), text_.size());
  const size_t begin = std::exchange(next_, std::min(end + sign.size(), text_.size()));
  return std::string(trimmed(std::string_view(text_).substr(begin, end - begin)));
}

void Statement::refuseNext(std::string_view expected) {
  constexpr size_t kLettersShown = 24;
  refuse("expected {}, but {}", expected,
         isAtEnd() ? "the line ends" : "found '" + printable(text_.substr(next_, kLettersShown)) + "'");
}

Statements readStatements(const std::filesystem::path& path) {
  constexpr int64_t kLargestBytes = 4 << 20;
  const std::string text = readText(path, kLargestBytes) + "\n";
  Statements statements;
  std::string outside;
  std::string inside;
  int64_t line = 1;
  int64_t comments = 0;
  std::optional<int64_t> openedAt;
  const auto finish = [&](std::string& pending, std::vector<Statement>& list) {
    if (!trimmed(pending).empty()) list.emplace_back(fmt::format("{}:{}", path.string(), line), pending);
    pending.clear();
  };
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.front() == '\n') {
      finish(outside, statements.outsideComments);
      finish(inside, statements.inFirstComment);
      ++line;
    } else if (rest.starts_with(openedAt ? "*)" : "(*")) {
      comments += openedAt ? 0 : 1;
      openedAt = openedAt ? std::nullopt : std::optional(line);
      outside += ' ';
      rest.remove_prefix(1);
    } else if (!openedAt || comments == 1) {
      (openedAt ? inside : outside) += rest.front();
    }
  }
  if (openedAt) fail(Status::InvalidInput, "{}:{}: this comment is never closed with '*)'", path.string(), *openedAt);
  return statements;
}

}  // namespace waferloom::contest
