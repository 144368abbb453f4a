#include "zoo/data/preprocess.h"

#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/json_limits.h"
#include "support/signals.h"
#include "support/text.h"
#include "support/text_file.h"
#include "zoo/data/manifest.h"
#include "zoo/data/shard_writer.h"
#include "zoo/data/shards.h"
#include "zoo/data/text_bytes.h"
#include "zoo/data/text_data.h"
#include "zoo/data/tokenizer.h"

namespace waferloom::zoo {
namespace {

/// Lays a stream of documents out in the job's format.
class Packer {
 public:
  Packer(const Preprocessing& job, const std::filesystem::path& folder)
      : job_(job),
        writer_(folder, rowShape(), job.type == "uint16",
                std::max<int64_t>(1, job.tokensPerShard / (isCorpus() ? 1 : job.length))) {}

  std::vector<std::string> features() const {
    std::vector<std::string> names = nextTokenArrays();
    if (isPacked()) names.insert(names.end(), {"attention_span", "position_ids"});
    return names;
  }

  void add(int64_t token) {
    if (const int64_t highest = job_.type == "uint16" ? UINT16_MAX : INT32_MAX; token < 0 || token > highest)
      fail(Status::InvalidInput, "it has the id {}, but {} holds 0 to {}", token, job_.type, highest);
    const auto id = static_cast<int32_t>(token);
    ++done_.tokens;
    done_.vocabSize = std::max(done_.vocabSize, token + 1);
    if (isCorpus()) writer_.add({&id, 1});
    if (const std::optional<int32_t> input = std::exchange(previous_, id); input && !isCorpus()) addPair(*input, id);
  }

  /// In a packed sample, no token is predicted from another document's.
  void endDocument() {
    ++done_.documents;
    if (!isPacked()) return;
    previous_.reset();
    documentStart_ = filled_;
  }

  /// The last sample is filled up with zeros, which its mask leaves out.
  Preprocessed finish() {
    if (filled_ > 0) endSample();
    writer_.flush();
    done_.shards = std::ssize(writer_.names());
    return done_;
  }

  const std::vector<std::string>& shardNames() const { return writer_.names(); }

 private:
  enum Row : unsigned char { Ids, Mask, Labels, Span, Position };

  bool isCorpus() const { return job_.format == "corpus"; }
  bool isPacked() const { return job_.format == "packed"; }
  std::vector<size_t> rowShape() const {
    return isCorpus() ? std::vector<size_t>() : std::vector{features().size(), static_cast<size_t>(job_.length)};
  }
  int32_t& cell(Row row, int64_t column) { return sample_[row * job_.length + column]; }

  void addPair(int32_t input, int32_t label) {
    if (filled_ == 0) sample_.assign(features().size() * job_.length, 0);
    cell(Ids, filled_) = input;
    cell(Mask, filled_) = 1;
    cell(Labels, filled_) = label;
    if (isPacked()) cell(Position, filled_) = static_cast<int32_t>(filled_ - documentStart_);
    if (++filled_ == job_.length) endSample();
  }

  void endSample() {
    for (int64_t column = filled_ - 2; isPacked() && column >= 0; --column)
      cell(Span, column) = cell(Position, column + 1) > 0 ? cell(Span, column + 1) + 1 : 0;
    writer_.add(sample_);
    ++done_.samples;
    filled_ = documentStart_ = 0;
  }

  const Preprocessing& job_;
  ShardWriter writer_;
  Preprocessed done_;
  std::optional<int32_t> previous_;
  std::vector<int32_t> sample_;
  int64_t filled_ = 0;
  int64_t documentStart_ = 0;
};

/// Reads files into a packer.
class DocumentReader {
 public:
  DocumentReader(const Preprocessing& job, Packer& packer)
      : job_(job), packer_(packer), tokenizer_(job.tokenizer ? loadTokenizer(*job.tokenizer) : byteTokenizer()) {}

  std::optional<int64_t> endToken() const { return job_.endToken ? job_.endToken : tokenizer_->endOfText(); }
  /// 0 if all came as ids.
  int64_t vocabSize() const { return hasSeenText_ ? tokenizer_->vocabSize() : 0; }

  void read(const std::filesystem::path& path) {
    const std::string extension = lowerCase(path.extension().string());
    if (isKnownBinary(path))
      fail(Status::Unsupported, "{} is not plain text; unpack it to text or JSON Lines first", path.string());
    TextFile file(path);
    if (extension != ".jsonl" && extension != ".ndjson" && extension != ".json") {
      readProse(file, path);
      return;
    }
    int64_t line = 1;
    for (std::optional<std::string> text; (text = file.readLine()); ++line)
      if (!trimmed(*text).empty()) readingAt(path, line, [&] { readRecord(*text); });
  }

 private:
  /// Gives a mistake its place. 0 is no line.
  static void readingAt(const std::filesystem::path& path, int64_t line, const std::function<void()>& read) try {
    read();
  } catch (const Error& error) {
    if (error.status() == Status::RunFailed) throw;
    fail(error.status(), "{}{}: {}", path.string(), line > 0 ? fmt::format(":{}", line) : "", error.what());
  }

  static void stopIfAsked() {
    if (const std::optional<int> signal = StopSignals::received())
      throw Interrupted(*signal, "stopped; nothing is written");
  }

  void addText(std::string_view text) {
    stopIfAsked();
    hasSeenText_ = true;
    for (const int64_t token : tokenizer_->encode(text)) packer_.add(token);
  }

  void endDocument() {
    stopIfAsked();
    if (const std::optional<int64_t> token = endToken()) packer_.add(*token);
    packer_.endDocument();
  }

  /// Around a lone space or line end, where every tokenizer here starts a new token. 0 if there is none.
  size_t lastSafeCut(std::string_view text) const {
    if (!job_.tokenizer) return text.size();
    const auto isSolid = [&](size_t at) {
      // How UTF-8 starts the spaces beyond ASCII, and some punctuation.
      constexpr std::array kSpaces = {"\xC2\x85", "\xC2\xA0", "\xE1\x9A",    "\xE1\xA0",
                                      "\xE2\x80", "\xE2\x81", "\xE3\x80\x80"};
      while (at > 0 && (static_cast<unsigned char>(text[at]) & 0xC0U) == 0x80) --at;
      return static_cast<unsigned char>(text[at]) > ' ' &&
             std::ranges::none_of(kSpaces, [&](const char* space) { return text.substr(at).starts_with(space); });
    };
    constexpr int64_t kLongestLetter = 4;
    for (int64_t at = std::ssize(text) - 1 - kLongestLetter; at > 0; --at)
      if ((text[at] == ' ' || text[at] == '\n') && isSolid(at - 1) && isSolid(at + 1))
        return text[at] == ' ' ? at : at + 1;
    return 0;
  }

  void readProse(TextFile& file, const std::filesystem::path& path) {
    constexpr size_t kBlockBytes = 1 << 20;
    std::string pending;
    size_t nextCutAt = kBlockBytes;
    Utf8Watch watch(path);
    for (std::string piece; !(piece = file.readPiece()).empty();) {
      if (!job_.tokenizer) watch.see(piece);
      pending += piece;
      if (pending.size() < nextCutAt) continue;
      const size_t cut = lastSafeCut(pending);
      readingAt(path, 0, [&] { addText(std::string_view(pending).substr(0, cut)); });
      nextCutAt = pending.erase(0, cut).size() + kBlockBytes;
    }
    readingAt(path, 0, [&] {
      addText(pending);
      endDocument();
    });
  }

  void readRecord(const std::string& text) {
    if (const std::optional<std::string> excess = excessOf(text)) fail(Status::InvalidInput, "the line {}", *excess);
    nlohmann::json record;
    try {
      record = nlohmann::json::parse(text);
    } catch (const nlohmann::json::exception& error) {
      const std::string_view reason = error.what();
      fail(Status::InvalidInput, "expected a JSON object on each line: {:.120}",
           printable(std::string(reason.substr(reason.find(' ') + 1))));
    }
    if (!record.contains(job_.key))
      fail(Status::InvalidInput, "has no '{}'; name the field with --jsonl_key", job_.key);
    const nlohmann::json& document = record[job_.key];
    if (document.is_string()) {
      addText(document.get_ref<const std::string&>());
    } else if (document.is_array() && std::ranges::all_of(document, &nlohmann::json::is_number_integer)) {
      for (const int64_t token : document) packer_.add(token);
    } else {
      fail(Status::InvalidInput, "'{}' is neither text nor a list of ids", job_.key);
    }
    endDocument();
  }

  const Preprocessing& job_;
  Packer& packer_;
  std::unique_ptr<Tokenizer> tokenizer_;
  bool hasSeenText_ = false;
};

Preprocessed preprocessInto(const std::filesystem::path& folder, const Preprocessing& job,
                            const std::vector<std::filesystem::path>& files) {
  const StopSignals signals;
  Packer packer(job, folder);
  DocumentReader reader(job, packer);
  for (const std::filesystem::path& file : files) reader.read(file);
  Preprocessed done = packer.finish();
  if (done.shards == 0 || done.tokens < 2)
    fail(Status::InvalidInput, "the input has {} tokens, which make no sample", done.tokens);
  done.vocabSize = std::max(done.vocabSize, reader.vocabSize());
  done.endToken = reader.endToken();
  Settings manifest = {{kManifestKey,
                        {{"version", kManifestVersion},
                         {"format", job.format},
                         {"tokens", done.tokens},
                         {"vocab_size", done.vocabSize},
                         {"shards", packer.shardNames()}}}};
  if (job.format != "corpus") manifest["features"] = packer.features();
  writeFile(folder / kManifestName, manifest.dump(2) + "\n");
  return done;
}

}  // namespace

Preprocessed preprocess(const Preprocessing& job) {
  std::vector<std::filesystem::path> files;
  for (const std::string& input : job.inputs)
    std::ranges::copy(filesUnder(YamlValue::fromFlag("the input", input)), std::back_inserter(files));
  const OutputFolder output(job.output);
  const Preprocessed done = preprocessInto(output.draft(), job, files);
  output.publish();
  return done;
}

}  // namespace waferloom::zoo
