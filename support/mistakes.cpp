#include "support/mistakes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

namespace waferloom {
namespace {

Status gravestOf(const std::vector<Mistake>& mistakes) {
  return std::ranges::min(mistakes, {}, &Mistake::status).status;
}

std::string linesOf(const std::vector<Mistake>& mistakes) {
  return fmt::to_string(fmt::join(mistakes | std::views::transform(&Mistake::message), "\n"));
}

}  // namespace

InputErrors::InputErrors(std::vector<Mistake> mistakes)
    : Error(gravestOf(mistakes), linesOf(mistakes)), mistakes_(std::move(mistakes)) {}

bool Mistakes::attempt(const std::function<void()>& check) {
  try {
    check();
    return true;
  } catch (const InputErrors& errors) {
    for (const Mistake& mistake : errors.each()) add(mistake);
  } catch (const Error& error) {
    add({.status = error.status(), .message = error.what(), .identity = error.what()});
  }
  return false;
}

void Mistakes::add(const Mistake& mistake) {
  // Nobody reads more, and each costs a search through the others.
  constexpr size_t kMostKept = 500;
  if (mistakes_.size() == kMostKept)
    mistakes_.push_back({.status = Status::InvalidInput, .message = "there may be more; mend these first"});
  if (mistakes_.size() > kMostKept) return;
  if (std::ranges::count(mistakes_, mistake.identity, &Mistake::identity) > 0) return;
  const auto placeOf = [](const Mistake& each) { return std::tie(each.file, each.line); };
  mistakes_.insert(std::ranges::upper_bound(mistakes_, placeOf(mistake), {}, placeOf), mistake);
}

void Mistakes::raise() const {
  if (!empty()) throw InputErrors(mistakes_);
}

}  // namespace waferloom
