// Whole runs from Model Zoo's own files, against what its trainer logged.
#include "tests/helpers/runs.h"
#include "zoo/run_config.h"

namespace waferloom::testing {
namespace {

class BatchRecorder final : public Callback {
 public:
  void onTrainBatchStart(Trainer& trainer, const Tensors& batch) override {
    ids[trainer.globalStep() + 1] = batch.at("input_ids");
  }
  std::map<int64_t, at::Tensor> ids;
};

class ModelZoosRun : public OnEachDevice {
 protected:
  void expectRepeated(const std::string& name, const std::string& checkpoint, int64_t firstStep) {
    const WorkingFolder inGolden(goldenPath(""));
    const YamlValue::Entries flags = {
        {"checkpoint_path", YamlValue::fromFlag("--checkpoint_path", name + "/" + checkpoint)}};
    zoo::RunConfig run =
        zoo::planRuns(zoo::readPhases(YamlValue::load(name + "/params.yaml"), flags, zoo::Mode::Fit), zoo::Mode::Fit)
            .front();
    run.trainer.backend = options();
    const std::shared_ptr<Journal> journal = Journal::addTo(run.trainer);
    const auto batches = std::make_shared<BatchRecorder>();
    run.trainer.callbacks.push_back(batches);
    zoo::execute({run});

    const Settings expected = golden(name + "/fit.json");
    ASSERT_EQ(expected["train"].size(), 8);
    ASSERT_EQ((*journal)["loss"].begin()->first, firstStep);
    const auto expectLogged = [&](const Settings& values, int64_t step) {
      for (const auto& [key, value] : values.items())
        EXPECT_NEAR((*journal)[key].at(step), value.get<double>(), 2e-5 * value.get<double>()) << key << " at " << step;
    };
    for (int64_t step = firstStep; step <= 8; ++step) {
      Settings logged = expected["train"][step - 1];
      for (int64_t row = 0; row < 4; ++row)
        EXPECT_TRUE(batches->ids.at(step)[row].equal(at::tensor(logged["input_ids"][row].get<std::vector<int>>())));
      logged.erase("input_ids");
      logged.erase("step");
      expectLogged(logged, step);
    }
    Settings lastValues;
    for (const Settings& logged : expected["validation_at_step_8"]) lastValues.update(logged);
    ASSERT_EQ(lastValues.size(), 4);
    expectLogged(lastValues, 8);
  }
};

TEST_P(ModelZoosRun, OfGpt2IsRepeated) { expectRepeated("tiny_gpt2", "init.mdl", 1); }
TEST_P(ModelZoosRun, OfLlamaIsRepeated) { expectRepeated("tiny_llama", "init.mdl", 1); }
TEST_P(ModelZoosRun, OfLlamaGoesOnFromItsCheckpoint) { expectRepeated("tiny_llama", "checkpoint_4.mdl", 5); }

INSTANTIATE_TEST_SUITE_P(OnBothDevices, ModelZoosRun, bothDevices(), ModelZoosRun::nameOf);

zoo::Phase phaseOf(const std::string& text) { return zoo::readPhases(yaml(text), {}, zoo::Mode::Fit).front(); }

TEST(LegacyLayout, TheSpellingsOfRelease1MeanTheSameAsTodays) {
  const zoo::Phase old = phaseOf(R"(
train_input: {data_processor: GptHDF5DataProcessor, data_dir: d, batch_size: 2, shuffle: False, num_parallel_calls: 0}
model: {name: gpt2, use_position_embedding: False, position_embedding_type: learned, mixed_precision: True, use_bfloat16: True}
optimizer:
  optimizer_type: adamw
  beta2: 0.95
  epsilon: 1e-8
  weight_decay_rate: 0.1
  use_bias_correction: False
  learning_rate:
  - {scheduler: Linear, initial_learning_rate: 0, end_learning_rate: 1, steps: 5}
  - {scheduler: CosineDecay, initial_learning_rate: 1, end_learning_rate: 0, decay_steps: 7}
sparsity: {sparsity: 0.5, add_summaries: True}
runconfig: {save_checkpoints_steps: 3, keep_checkpoint_max: 2, save_summary_steps: 4, cs_ip: }
)");
  const zoo::Phase now = phaseOf(R"(
trainer:
  init:
    model: {name: gpt2, position_embedding_type: null}
    optimizer: {AdamW: {betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, correct_bias: false}}
    schedulers:
      SequentialLR:
        schedulers:
        - LinearLR: {initial_learning_rate: 0, end_learning_rate: 1, total_iters: 5}
        - CosineDecayLR: {initial_learning_rate: 1, end_learning_rate: 0, total_iters: 7}
    precision: {fp16_type: bfloat16}
    sparsity: 0.5
    checkpoint: {steps: 3}
    logging: {log_steps: 4}
    callbacks: [LogSparsity: {}, KeepNCheckpoints: {n: 2}]
  fit:
    train_dataloader: {data_processor: GptHDF5DataProcessor, data_dir: d, batch_size: 2, shuffle: false}
)");
  EXPECT_EQ(nlohmann::json::diff(nlohmann::json(old.config.resolved()), nlohmann::json(now.config.resolved())).dump(),
            "[]");
  EXPECT_EQ(old.config.init.model->resolved()["position_embedding_type"], nullptr);
}

TEST(CheckpointPath, IsAutoloadOnlyIfItIsLeftOut) {
  const auto pathOf = [](const std::string& entry) {
    return readConfig<zoo::FitConfig>(
               yaml("train_dataloader: {data_processor: RandomDataProcessor, batch_size: 1}\n" + entry))
        .checkpoints.front();
  };
  EXPECT_TRUE(std::holds_alternative<Autoload>(pathOf("")));
  for (const char* none : {"ckpt_path:", "ckpt_path: ~", "ckpt_path: null"})
    EXPECT_TRUE(std::holds_alternative<std::nullopt_t>(pathOf(none)));
  EXPECT_EQ(std::get<std::filesystem::path>(pathOf("ckpt_path: 'null'")), "null");
  EXPECT_THAT([] { zoo::loaderType().read(yaml("data_processor: RandomDataProcessor\nbatch_size:")); },
              failsWith(Status::InvalidInput, "test.yaml:2: batch_size: needs a value"));
}

}  // namespace
}  // namespace waferloom::testing
