"""`--execution_strategy pipeline` and `auto`, as a user meets them."""

import json
import math
import re
import sys
from xml.etree import ElementTree

import yaml
from command import ROOT
from compile_test import FLAG, HALF, LARGE, TINY
from report_test import Reporting

sys.path.append(str(ROOT / "tools" / "bench"))
from compiles import params_for
from published_runs import PUBLISHED

PIPELINE = ("--execution_strategy", "pipeline")
SMALL = (*PIPELINE, "--grid", "10x8", "--stages", 4)


class Pipelines(Reporting):
    def test_training_and_validation_give_the_losses_of_the_cpu(self):
        name = self.params(micro_batch=2, loop={"max_steps": 3, "eval_frequency": 3})
        params = self.folder / name
        document = yaml.safe_load(params.read_text())
        document["trainer"]["fit"]["val_dataloader"] = document["trainer"]["fit"]["train_dataloader"]
        params.write_text(yaml.safe_dump(document))
        expected = self.losses(name, "--target_device", "CPU")
        self.assertGreater(len(expected), 3)
        for flags in [
            ("--block", "1x1", "--dump_ir", "--verify_pe"),
            ("--engine", "cycle", "--dump_ir"),
            ("--num_csx", 2),
        ]:
            for found, wanted in zip(self.losses(name, *SMALL, *flags), expected, strict=True):
                self.assertAlmostEqual(found, wanted, delta=1e-4)
            self.assertEqual([len(self.report(graph)["pipeline"]["stages"]) for graph in ("train", "eval")], [4, 4])
        passes = sorted(file.stem for file in (self.folder / "model_dir" / "ir" / "train").iterdir())
        self.assertEqual(passes[6:8] + passes[-1:], ["06-wl-cut-stages", "07-wl-place-stages", "13-wl-lower-to-pe"])

    def test_the_report_has_each_stages_rates_the_bottleneck_and_the_bubble(self):
        report = self.compile(self.params(batch=32, micro_batch=2), *SMALL)
        pipeline, estimate = report["pipeline"], report["estimate"]
        stages = pipeline["stages"]
        for stage in stages:
            seconds = 1 / stage["compute_samples_per_second"] + 1 / stage["transmission_samples_per_second"]
            self.assertAlmostEqual(seconds * stage["samples_per_second"], 1)
        slowest = min(stage["samples_per_second"] for stage in stages)
        self.assertEqual(stages[pipeline["bottleneck"]]["samples_per_second"], slowest)
        flowing = 32 * report["wafer"]["clock_hz"] / pipeline["flow_cycles"]
        self.assertAlmostEqual(flowing, slowest * (1 - pipeline["bubble"]))
        # Four equal stages with free transfers would wait for 3 ticks of 19.
        self.assertTrue(0.1 < pipeline["bubble"] < 0.35, pipeline["bubble"])
        self.assertEqual(sum(stage["active_pes"] for stage in stages), report["pes_used"])
        self.assertEqual(max(stage["peak_bytes_per_pe"] for stage in stages), report["sram"]["peak_bytes_per_pe"])
        self.assertEqual(sum(report["sram"]["peak"]["bytes_per_pe"].values()), report["sram"]["peak_bytes_per_pe"])
        self.assertAlmostEqual(sum(estimate["seconds"].values()), estimate["step_seconds"])
        self.assertTrue(
            all(module["lower_bound_cycles"] <= module["exposed_cycles"] + 1 for module in report["modules"])
        )
        first_idle = report["timeline"]["idle"][0][0]
        weights = {row["position"] for row in report["movements"] if row["rounds"] == 1}
        loads = [start + cycles for start, cycles, position in report["timeline"]["streams"] if position in weights]
        self.assertLessEqual(max(loads), first_idle + 1)
        self.assertFalse(estimate["checked_against_hardware"])

        for text in (
            self.outcome.text,
            self.show("model_dir", "--svg", "p.svg", "--perfetto", "p.json", "--csv", "p.csv"),
        ):
            self.assertIn("only roughly checked against hardware", text)
            self.assertIn(f"the bottleneck is stage {pipeline['bottleneck']}", text)
            self.assertIn(f"4 stages; {report['pes_used']} PEs are active", text)
        self.assertRegex(text, r"\n +0  word_embeddings to layers\.0\.")
        self.assertRegex(text, r"\n +2  layers\.1\.")
        self.assertIn("transmission", ElementTree.tostring(ElementTree.parse(self.folder / "p.svg").getroot()).decode())
        events = json.loads((self.folder / "p.json").read_text())["traceEvents"]
        fullest = max(sum(event["args"].values()) for event in events if event["ph"] == "C")
        self.assertLessEqual(fullest, report["sram"]["peak_bytes_per_pe"])

    def test_auto_takes_the_faster_that_fits(self):
        name = self.params()
        for overhead, winner in [(0, "pipeline"), (1, "weight_streaming")]:
            flags = ("--grid", "8x8", "--wafer", self.wafer(pipeline_step_overhead_seconds=overhead))
            seconds = {
                strategy: self.compile(name, *flags, "--execution_strategy", strategy)["estimate"]["step_seconds"]
                for strategy in ("weight_streaming", "pipeline", "auto")
            }
            self.assertEqual(self.report()["strategy"], winner)
            self.assertEqual(seconds.pop("auto"), min(seconds.values()))
            self.assertRegex(self.outcome.text, "chosen by auto: .* would take")
        report = self.compile(self.params(LARGE, precision=HALF), "--grid", "200x200", "--execution_strategy", "auto")
        self.assertEqual((report["strategy"], report["why_strategy"]), ("weight_streaming", "a pipeline does not fit"))

    def test_explore_tries_the_sizes_that_divide_the_batch(self):
        report = self.compile(self.params(micro_batch={"explore": {"min": 2, "max": 6}}), *SMALL)
        rates = {trial["size"]: trial["samples_per_second"] for trial in report["micro_batch_trials"]}
        self.assertEqual((list(rates), report["micro_batch_size"]), ([2, 3, 4, 6], max(rates, key=rates.get)))

    def test_what_cannot_be_is_refused_with_a_way_forward(self):
        long = {**TINY, "max_position_embeddings": 512}
        for settings, flags, status, message in [
            ({"micro_batch": 5}, SMALL, 3, f"5 does not divide the batch of 12; set {FLAG} to 4"),
            ({}, (*PIPELINE, "--stages", 99), 2, "each needs a product or an embedding; ask for at most"),
            ({}, (*PIPELINE, "--grid", "3x3", "--stages", 10), 2, "each needs a PE; ask for at most 9"),
            ({"model": long}, SMALL, 4, "fewer --stages, or a larger --grid, or --execution_strategy weight_streaming"),
        ]:
            report = self.compile(self.params(**settings), *flags, statuses=(status,))
            self.assertIn(message, self.outcome.errors)
            self.assertEqual((report["fits"], report["strategy"]), (False, "pipeline"))
        self.compile(self.params(), "--grid", "4x4", "--stages", 3)
        self.assertRegex(self.outcome.text, "stages.*no effect under weight streaming")


class FullSize(Reporting):
    def on_wse2(self, model, batch, status=0):
        described = PUBLISHED["models"][model]
        (self.folder / "p.yaml").write_text(json.dumps(params_for(described["model"], batch, described.get("data"))))
        return self.compile("p.yaml", *PIPELINE, "--wafer", "wse2", statuses=(status,))

    def assert_fills_the_wafer(self, report):
        self.assertGreaterEqual(report["pes_with_product_work"], 0.85 * 750 * 994)

    def test_bert_large_is_within_a_factor_of_two_of_both_measured_rates(self):
        report = self.on_wse2("bert-large", 1024)
        self.assert_fills_the_wafer(report)
        for measured in (6493.27, 7022.97):
            self.assertLess(abs(math.log2(report["estimate"]["samples_per_second"] / measured)), 1)

    def test_gpt2_small_fills_the_wafer(self):
        self.assert_fills_the_wafer(self.on_wse2("gpt2-small", 144))

    def test_a_7b_model_is_sent_to_weight_streaming(self):
        self.on_wse2("llama2-7b", 1024, status=4)
        self.assertIn("Use --execution_strategy weight_streaming", self.outcome.errors)
        # Two bytes for each of its 6.74 billion weights, and four for its gradient.
        self.assertAlmostEqual(
            float(re.search(r"at least ([\d.]+) GiB", self.outcome.errors)[1]), 6.74e9 * 6 / 2**30, 0
        )
