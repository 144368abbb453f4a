#include "zoo/data/preprocess.h"

#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/signals.h"
#include "support/text.h"
#include "trainer/storage/hdf5.h"
#include "zoo/data/manifest.h"
#include "zoo/data/shards.h"
#include "zoo/data/tokenizer.h"

namespace waferloom::zoo {
namespace {

/// Collects rows of one shape, and writes a file whenever there are enough.
class ShardWriter {
 public:
  ShardWriter(const Preprocessing& job, std::filesystem::path folder, std::vector<size_t> rowShape)
      : folder_(std::move(folder)),
        rowShape_(std::move(rowShape)),
        isNarrow_(job.type == "uint16"),
        rowsPerShard_(std::max<int64_t>(1, job.tokensPerShard / (rowShape_.empty() ? 1 : job.length))) {}

  void add(std::span<const int32_t> row) {
    values_.insert(values_.end(), row.begin(), row.end());
    if (++rows_ == rowsPerShard_) flush();
  }

  void flush() {
    if (rows_ == 0) return;
    // Readers order shards by their names as text.
    const std::filesystem::path path = folder_ / names_.emplace_back(fmt::format("shard_{:06}.h5", names_.size()));
    publishFile(path, [&](const std::filesystem::path& draft) {
      try {
        write(draft);
        mdl::requireNoErrorInClosing();
      } catch (const HighFive::Exception& error) {
        fail(Status::RunFailed, "cannot write {}: {}", path.string(), mdl::causeOf(error));
      }
    });
    values_.clear();
    rows_ = 0;
  }

  const std::vector<std::string>& names() const { return names_; }

 private:
  void write(const std::filesystem::path& path) const {
    constexpr hsize_t kTokensPerChunk = 1 << 14;
    std::vector<size_t> shape = {static_cast<size_t>(rows_)};
    shape.insert(shape.end(), rowShape_.begin(), rowShape_.end());
    std::vector<hsize_t> chunk(shape.begin(), shape.end());
    chunk.front() = std::clamp<hsize_t>(kTokensPerChunk / (values_.size() / rows_), 1, rows_);
    HighFive::DataSetCreateProps layout;
    layout.add(HighFive::Chunking(chunk));
    layout.add(HighFive::Deflate(1));
    HighFive::File file(path.string(), HighFive::File::Truncate, mdl::fileAccess());
    const HighFive::DataType type =
        isNarrow_ ? HighFive::create_datatype<uint16_t>() : HighFive::create_datatype<int32_t>();
    file.createDataSet("data", HighFive::DataSpace(shape), type, layout).write_raw(values_.data());
    if (!rowShape_.empty()) file.createAttribute("n_examples", rows_);
  }

  std::filesystem::path folder_;
  std::vector<size_t> rowShape_;
  bool isNarrow_;
  int64_t rowsPerShard_;
  std::vector<int32_t> values_;
  int64_t rows_ = 0;
  std::vector<std::string> names_;
};

/// Lays a stream of documents out in the job's format.
class Packer {
 public:
  Packer(const Preprocessing& job, const std::filesystem::path& folder)
      : job_(job),
        writer_(job, folder,
                isCorpus() ? std::vector<size_t>()
                           : std::vector<size_t>{features().size(), static_cast<size_t>(job.length)}) {}

  std::vector<std::string> features() const {
    std::vector<std::string> names = {"input_ids", "attention_mask", "labels"};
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
    if (std::ranges::count(std::array{".bz2", ".gz", ".h5", ".parquet", ".xz", ".zip", ".zst"}, extension) > 0)
      fail(Status::Unsupported, "{} is not plain text; unpack it to text or JSON Lines first", path.string());
    std::ifstream file(path, std::ios::binary);
    if (!file) fail(Status::InvalidInput, "cannot read {}: {}", path.string(), std::strerror(errno));
    int64_t line = 0;
    try {
      if (extension != ".jsonl" && extension != ".ndjson" && extension != ".json") return readText(file);
      for (std::string text; ++line, std::getline(file, text);)
        if (!trimmed(text).empty()) readLine(text);
    } catch (const Error& error) {
      if (error.status() == Status::RunFailed) throw;
      fail(error.status(), "{}{}: {}", path.string(), line > 0 ? fmt::format(":{}", line) : "", error.what());
    }
  }

 private:
  void addText(std::string_view text) {
    if (const std::optional<int> signal = StopSignals::received())
      throw Interrupted(*signal, "stopped; nothing is written");
    hasSeenText_ = true;
    for (const int64_t token : tokenizer_->encode(text)) packer_.add(token);
  }

  void endDocument() {
    if (const std::optional<int64_t> token = endToken()) packer_.add(*token);
    packer_.endDocument();
  }

  /// Before a space between two letters, where every tokenizer here starts a new token. 0 if there is none.
  size_t lastSafeCut(std::string_view text) const {
    if (!job_.tokenizer) return text.size();
    const auto isLetter = [&](size_t at) { return std::isalpha(static_cast<unsigned char>(text[at])) != 0; };
    for (size_t cut = text.size() - 1; cut-- > 1;)
      if (text[cut] == ' ' && isLetter(cut - 1) && isLetter(cut + 1)) return cut;
    return 0;
  }

  void readText(std::ifstream& file) {
    std::string pending;
    for (std::string block(1 << 20, '\0'); file.read(block.data(), std::ssize(block)).gcount() > 0;) {
      pending.append(block, 0, file.gcount());
      const size_t cut = lastSafeCut(pending);
      addText(std::string_view(pending).substr(0, cut));
      pending.erase(0, cut);
    }
    addText(pending);
    endDocument();
  }

  void readLine(const std::string& text) {
    const nlohmann::json record = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object()) fail(Status::InvalidInput, "expected a JSON object in UTF-8 on each line");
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
  std::error_code error;
  const std::filesystem::path output = weakly_canonical(absolute(job.output / "")).parent_path();
  if (exists(output) && (!is_directory(output) || !is_empty(output)))
    fail(Status::InvalidInput, "{} is not an empty folder; nothing is overwritten", job.output.string());
  const std::filesystem::path draft =
      output.parent_path() / fmt::format(".{}.{}.partial", output.filename().string(), getpid());
  try {
    const Preprocessed done = preprocessInto(draft, job, files);
    rename(draft, output, error);
    if (error) fail(Status::RunFailed, "cannot write {}: {}", job.output.string(), error.message());
    return done;
  } catch (...) {
    remove_all(draft, error);
    throw;
  }
}

}  // namespace waferloom::zoo
