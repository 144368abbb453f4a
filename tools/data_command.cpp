#include "tools/data_command.h"

#include <nlohmann/json.hpp>

#include "support/text.h"
#include "support/yaml.h"

namespace waferloom {

DataCommand::DataCommand(CLI::App& app) : command_(app.add_subcommand("data", "Prepare data for training")) {
  command_->require_subcommand(1)->footer(
      "Example: waferloom data preprocess books/ -o shards --max_sequence_length 1024 --tokenizer tokenizer.json");
  CLI::App& command = *command_->add_subcommand("preprocess", "Turn text or JSON Lines into HDF5 shards");
  const auto upTo = [](int64_t highest) { return CLI::Range(int64_t{1}, highest).description(""); };
  command
      .add_option("inputs", job_.inputs,
                  "Files or folders. A .jsonl file has a document on each line; any other is one")
      ->type_name("PATH")
      ->required();
  command.add_option("-o,--output_dir", job_.output, "A new or empty folder")->type_name("DIR")->required();
  command
      .add_option("--format", job_.format,
                  "Samples, samples that keep documents apart, or one stream (default: sample)")
      ->check(CLI::IsMember({"sample", "packed", "corpus"}))
      ->type_name("");
  command.add_option("--max_sequence_length", job_.length, "The tokens of a sample")
      ->type_name("N")
      ->check(upTo(1 << 24));
  command.add_option("--tokenizer", job_.tokenizer, "A byte-level BPE tokenizer.json (default: each byte is a token)")
      ->type_name("FILE");
  command.add_option("--eos_id", job_.endToken, "The token after each document (default: the tokenizer's, if any)")
      ->type_name("ID");
  command.add_option("--jsonl_key", job_.key, "The field that holds text, or a list of ids (default: text)")
      ->type_name("KEY");
  command.add_option("--dtype", job_.type, "Of a corpus (default: int32)")
      ->check(CLI::IsMember({"int32", "uint16"}))
      ->type_name("");
  command.add_option("--tokens_per_shard", job_.tokensPerShard, fmt::format("(default: {})", job_.tokensPerShard))
      ->type_name("N")
      ->check(upTo(1 << 30));
}

Status DataCommand::run() const {
  const bool isCorpus = job_.format == "corpus";
  if (isCorpus && job_.length > 0)
    fail(Status::InvalidInput,
         "--max_sequence_length: a corpus is cut into samples as it is read; give it to the loader");
  if (!isCorpus && job_.length == 0)
    fail(Status::InvalidInput, "samples need --max_sequence_length; or use --format corpus");
  if (!isCorpus && job_.type != "int32") fail(Status::InvalidInput, "--dtype: samples are always int32");
  const zoo::Preprocessed done = zoo::preprocess(job_);
  fmt::print("Wrote {} tokens of {} document(s){} to {} shard(s), {}.\n", withCommas(done.tokens),
             withCommas(done.documents), isCorpus ? "" : fmt::format(" as {} sample(s)", withCommas(done.samples)),
             done.shards,
             done.endToken ? fmt::format("with the token {} after each document", *done.endToken)
                           : "with no token between documents");
  Settings loader = {{"data_processor", "GptHDF5MapDataProcessor"}, {"data_dir", job_.output.string()}};
  if (job_.format == "packed") loader["use_vsl"] = true;
  fmt::print("The model needs a vocab_size of at least {}, and the loader these keys, with batch_size{}:\n\n{}",
             done.vocabSize, isCorpus ? " and max_sequence_length" : "", toYamlText(loader));
  return Status::Done;
}

}  // namespace waferloom
