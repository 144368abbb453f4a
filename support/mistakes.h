// Gathers the errors in one input, so that a user sees all of them at once.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/error.h"

namespace waferloom {

struct Mistake {
  Status status = Status::InvalidInput;
  std::string message;
  /// Empty and 0 if it is in no file.
  std::string file;
  int line = 0;
  /// The same for one mistake that an anchor repeats under several keys.
  std::string identity;
};

/// Its message has a line for each mistake. It is unsupported only if none of them is invalid.
class InputErrors final : public Error {
 public:
  explicit InputErrors(std::vector<Mistake> mistakes);
  const std::vector<Mistake>& each() const { return mistakes_; }

 private:
  std::vector<Mistake> mistakes_;
};

class Mistakes {
 public:
  /// Keeps any `Error` that `check` throws, and returns whether there was none.
  bool attempt(const std::function<void()>& check);
  bool empty() const { return mistakes_.empty(); }
  /// Throws them in the order of their lines, if there are any.
  void raise() const;

 private:
  void add(const Mistake& mistake);

  std::vector<Mistake> mistakes_;
};

}  // namespace waferloom
