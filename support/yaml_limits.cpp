#include "support/yaml_limits.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <map>
#include <sstream>
#include <vector>

#include "support/error.h"
#include "support/text.h"

namespace waferloom {
namespace {

class YamlMeter final : public YAML::EventHandler {
 public:
  explicit YamlMeter(std::string fileName) : fileName_(std::move(fileName)) {}

  /// Counts as a value, so that no text yields documents without end.
  void OnDocumentStart(const YAML::Mark& mark) override {
    anchored_.clear();
    add(mark, {.values = 1});
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { OnScalar(mark, "", anchor, ""); }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    add(mark, anchored_[anchor] = {.values = 1, .bytes = std::ssize(value)});
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchored_.contains(anchor)) refuse(mark, "this alias stands within its own anchor, so it repeats without end");
    hasAliases_ = true;
    add(mark, anchored_.at(anchor));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({anchor, total_});
    add(mark, {.values = 1});
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    OnSequenceStart(mark, tag, anchor, style);
  }
  void OnSequenceEnd() override {
    const Open closed = open_.back();
    open_.pop_back();
    anchored_[closed.anchor] = {total_.values - closed.before.values, total_.bytes - closed.before.bytes,
                                closed.deepest - std::ssize(open_)};
    if (!open_.empty()) open_.back().deepest = std::max(open_.back().deepest, closed.deepest);
  }
  void OnMapEnd() override { OnSequenceEnd(); }

 private:
  struct Size {
    int64_t values = 0;
    int64_t bytes = 0;
    int64_t depth = 0;
  };
  struct Open {
    YAML::anchor_t anchor;
    Size before;
    int64_t deepest = 0;
  };

  void add(const YAML::Mark& mark, const Size& size) {
    const int64_t depth = std::ssize(open_) + size.depth;
    if (!open_.empty()) open_.back().deepest = std::max(open_.back().deepest, depth);
    total_.values += size.values;
    total_.bytes += size.bytes;
    const char* subject = hasAliases_ ? "with its aliases written out, the file" : "the file";
    if (depth > kDeepestYaml) refuse(mark, fmt::format("{} is nested more than {} deep", subject, kDeepestYaml));
    if (total_.values > kMostYamlValues)
      refuse(mark, fmt::format("{} has more than {} values", subject, withCommas(kMostYamlValues)));
    if (total_.bytes > kLargestYamlBytes)
      refuse(mark, fmt::format("{} has more than {} of text", subject, formatBytes(kLargestYamlBytes)));
  }

  [[noreturn]] void refuse(const YAML::Mark& mark, const std::string& reason) const {
    fail(Status::InvalidInput, "{}:{}: {}", fileName_, mark.line + 1, reason);
  }

  std::string fileName_;
  std::vector<Open> open_;
  /// Values without an anchor all go under the null one, which no alias names.
  std::map<YAML::anchor_t, Size> anchored_;
  Size total_;
  bool hasAliases_ = false;
};

}  // namespace

void requireModestYaml(const std::string& text, const std::string& fileName) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  YamlMeter meter(fileName);
  while (parser.HandleNextDocument(meter)) {
  }
}

}  // namespace waferloom
