#include <fmt/format.h>

#include <map>

#include "runtime/report/json.h"
#include "runtime/report/views/exports.h"

namespace waferloom {
namespace {

class TraceWriter {
 public:
  explicit TraceWriter(const Json& report)
      : report_(report), microsecondsPerCycle_(1e6 / report.at("wafer").at("clock_hz").get<double>()) {
    for (const char* list : {"kernels", "movements"})
      for (const Json& row : report.at(list)) instructions_[row.at("position")] = &row;
  }

  std::string write(const std::string& graph) && {
    addName("process_name", 0, graph + ": one batch and one update, rounds gathered (simulated time)");
    int thread = 0;
    for (const auto& [track, spans] : report_.at("timeline").items()) {
      addName("thread_name", ++thread, track);
      for (const Json& span : spans) addSlice(thread, track, span);
    }
    addSramCounter();
    return fmt::format("{{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n{}\n]}}\n", events_);
  }

 private:
  void add(const Json& event) { events_.append(events_.empty() ? "" : ",\n").append(toLine(event)); }

  void addName(const char* what, int thread, const std::string& name) {
    add({{"ph", "M"}, {"pid", 1}, {"tid", thread}, {"name", what}, {"args", {{"name", name}}}});
  }

  /// In whole nanoseconds, as Perfetto keeps them, so that slices which touch never seem to overlap.
  int64_t nanosecondsAt(double cycle) const { return std::llround(cycle * microsecondsPerCycle_ * 1000); }
  static double inMicroseconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1000; }

  void addSlice(int thread, const std::string& track, const Json& span) {
    static const Json kIdleStages = {{"kind", "idle"}, {"module", "stages"}};
    const Json& instruction = track == "idle" ? kIdleStages : *instructions_.at(span.at(2));
    Json details = {{"cycles", span.at(1)}};
    for (const char* key : {"module", "op", "shapes", "tensor", "rounds", "source", "why"})
      if (instruction.contains(key)) details[key] = instruction.at(key);
    const int64_t start = nanosecondsAt(span.at(0));
    const int64_t end = nanosecondsAt(span.at(0).get<double>() + span.at(1).get<double>());
    add({{"ph", "X"},
         {"pid", 1},
         {"tid", thread},
         {"cat", track},
         {"name",
          fmt::format("{} {}", instruction.at("kind").get<std::string>(), instruction.at("module").get<std::string>())},
         {"ts", inMicroseconds(start)},
         {"dur", inMicroseconds(end - start)},
         {"args", std::move(details)}});
  }

  std::pair<Json, Json> cornerOf(const Json& tensor) const {
    const Json& layout = report_.at("layouts").at(tensor.at("layout").get<size_t>());
    return {layout.at("x").at("first"), layout.at("y").at("first")};
  }

  /// Of a pipeline, in its fullest stage.
  void addSramCounter() {
    const Json& atPeak = report_.at("sram").at("peak").at("tensors");
    std::multimap<int64_t, std::pair<std::string, int64_t>> changes;
    for (const Json& tensor : report_.at("tensors")) {
      if (!atPeak.empty() && cornerOf(tensor) != cornerOf(report_.at("tensors").at(atPeak.at(0).get<size_t>())))
        continue;
      const int64_t bytes = tensor.at("bytes_per_pe");
      changes.emplace(tensor.at("live").at(0), std::pair(tensor.at("kind").get<std::string>(), bytes));
      changes.emplace(tensor.at("live").at(1), std::pair(tensor.at("kind").get<std::string>(), -bytes));
    }
    std::map<std::string, int64_t> alive = {{"code", report_.at("sram").at("code_bytes_per_pe")}};
    auto change = changes.begin();
    for (const auto& [position, instruction] : instructions_) {
      if (change == changes.end() || change->first > position) continue;
      for (; change != changes.end() && change->first <= position; ++change)
        alive[change->second.first] += change->second.second;
      add({{"ph", "C"},
           {"pid", 1},
           {"name", "SRAM bytes per PE"},
           {"ts", inMicroseconds(nanosecondsAt(instruction->at("start_cycle")))},
           {"args", alive}});
    }
  }

  const Json& report_;
  double microsecondsPerCycle_;
  std::map<int64_t, const Json*> instructions_;
  std::string events_;
};

}  // namespace

std::string toPerfetto(const Json& report, const std::string& graph) { return TraceWriter(report).write(graph); }

}  // namespace waferloom
