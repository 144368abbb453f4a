"""Compiling ahead, as a user does it: micro-batches, the estimate, misfits and the cache."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import yaml
from command import ROOT, CommandTest

FLAG = "csx.performance.micro_batch_size"
MEASUREMENTS = ROOT.parent / "shared" / "hardware" / "training_measurements.csv"
BENCH = ROOT / "tools" / "bench"
TINY = {"vocab_size": 256, "hidden_size": 30, "filter_size": 120, "num_heads": 3, "max_position_embeddings": 13}
LARGE = {
    "vocab_size": 4096,
    "hidden_size": 4096,
    "filter_size": 16384,
    "num_heads": 32,
    "max_position_embeddings": 2048,
}
HALF = {"fp16_type": "bfloat16"}


class Compiling(CommandTest):
    def params(self, model=TINY, batch=12, name="p.yaml", micro_batch="auto", **init):
        loader = {"data_processor": "RandomDataProcessor", "num_samples": 4 * batch, "batch_size": batch}
        init = {
            "seed": 1,
            "model": {"name": "gpt2", "num_hidden_layers": 2, "dropout_rate": 0, "attention_dropout_rate": 0, **model},
            "optimizer": {"SGD": {"lr": 0.1}},
            "loop": {"max_steps": 3},
            "checkpoint": {"steps": 0},
            "logging": {"log_steps": 1},
            "callbacks": [{"GlobalFlags": {FLAG: micro_batch}}],
            **init,
        }
        (self.folder / name).write_text(
            yaml.safe_dump({"trainer": {"init": init, "fit": {"train_dataloader": loader}}})
        )
        return name

    def report(self, graph="train"):
        return json.loads((self.folder / "model_dir" / "report" / f"{graph}.json").read_text())

    def compile(self, name, *flags, statuses=(0,)):
        self.outcome = self.waferloom("fit", name, "--compile_only", *flags, statuses=statuses)
        return self.report()

    def losses(self, name, *flags):
        return [float(loss) for loss in re.findall(r"Loss=([0-9.]+)", self.waferloom("fit", name, *flags).text)]

    def wafer(self, **values):
        (self.folder / "wafer.yaml").write_text(yaml.safe_dump({"version": 1, "name": "own", "base": "wse3", **values}))
        return "wafer.yaml"


class MicroBatches(Compiling):
    def test_each_setting_gives_the_losses_of_the_cpu(self):
        expected = self.losses(self.params(), "--target_device", "CPU")
        self.assertEqual(len(expected), 3)
        for setting, size in [(None, 12), (5, 5), (99, 12), ("auto", None), ("explore", None)]:
            with self.subTest(setting):
                for actual, wanted in zip(
                    self.losses(self.params(micro_batch=setting), "--grid", "3x3"), expected, strict=True
                ):
                    self.assertAlmostEqual(actual, wanted, delta=1e-4)
                self.assertIn(self.report()["micro_batch_size"], [size] if size else range(1, 13))

    def test_auto_keeps_a_batch_whole_that_fits_easily(self):
        self.assertEqual(self.compile(self.params(), "--grid", "16x16")["micro_batch_size"], 12)

    def test_explore_prints_the_sizes_in_its_range_and_takes_the_fastest(self):
        report = self.compile(self.params(micro_batch={"explore": {"min": 2, "max": 6}}), "--grid", "4x4")
        trials = report["micro_batch_trials"]
        self.assertEqual([trial["size"] for trial in trials], [2, 3, 4, 5, 6])
        best = max(trials, key=lambda trial: trial["samples_per_second"])
        self.assertEqual(best["size"], report["micro_batch_size"])
        self.assertAlmostEqual(best["samples_per_second"], report["estimate"]["samples_per_second"])
        self.assertRegex(self.outcome.text, rf" {best['size']} +{best['peak_bytes_per_pe']:,} +[0-9.,]+  chosen")
        pinned = self.compile(self.params(micro_batch=2), "--grid", "4x4")
        self.assertAlmostEqual(trials[0]["samples_per_second"], pinned["estimate"]["samples_per_second"])

    def test_a_scoped_flag_outranks_a_global_one_wherever_it_stands(self):
        flags = [{"ScopedTrainFlags": {FLAG: 3}}, {"GlobalFlags": {FLAG: 4}}]
        params = yaml.safe_load((self.folder / self.params(callbacks=flags)).read_text())
        params["trainer"]["fit"]["val_dataloader"] = params["trainer"]["fit"]["train_dataloader"]
        (self.folder / "p.yaml").write_text(yaml.safe_dump(params))
        self.assertEqual(self.compile("p.yaml", "--grid", "4x4")["micro_batch_size"], 3)
        self.assertEqual(self.report("eval")["micro_batch_size"], 4)

    def test_the_older_layout_can_keep_the_batch_whole(self):
        params = yaml.safe_load((ROOT / "tests" / "tools" / "legacy.yaml").read_text())
        params["train_input"]["micro_batch_size"] = None
        (self.folder / "p.yaml").write_text(yaml.safe_dump(params))
        self.assertRegex(self.waferloom("config", "show", "p.yaml", "--model", "gpt2").output, rf"{FLAG}: (null|~)")

    def test_a_size_in_the_loader_is_pointed_to_the_flag(self):
        params = yaml.safe_load((self.folder / self.params()).read_text())
        params["trainer"]["fit"]["train_dataloader"]["micro_batch_size"] = 4
        (self.folder / "p.yaml").write_text(yaml.safe_dump(params))
        self.assertIn(f"give {FLAG} to the GlobalFlags", self.waferloom("fit", "p.yaml", statuses=(3,)).errors)

    def test_wrong_settings_are_refused(self):
        for setting, complaint in [
            (0, "at least 1"),
            ("none", "a number of samples, auto, explore, or null"),
            ([4], "a number of samples"),
            ({"explore": {"min": 13}}, "a wafer has 12 samples"),
            ({"explore": {"min": 5, "max": 2}}, "at most max"),
        ]:
            self.assertIn(complaint, self.waferloom("fit", self.params(micro_batch=setting), statuses=(2,)).errors)


class Estimates(Compiling):
    def large(self, *flags, batch=64, model=LARGE, **init):
        return self.compile(self.params(model, batch, precision=HALF, **{"micro_batch": 32, **init}), *flags)[
            "estimate"
        ]

    def test_the_figures_follow_from_the_step_and_the_size_of_the_model(self):
        estimate = self.large()
        seconds, tokens = estimate["step_seconds"], 64 * 2048
        multiply_adds = 3 * tokens * (2 * (12 * 4096**2 + 2 * 2048 * 4096) + 4096 * 4096)
        self.assertEqual(estimate["multiply_adds"], multiply_adds)
        self.assertAlmostEqual(sum(estimate["seconds"].values()), seconds)
        self.assertAlmostEqual(estimate["tokens_per_second"], tokens / seconds, places=3)
        self.assertAlmostEqual(estimate["run_seconds"], 3 * seconds)
        self.assertAlmostEqual(estimate["utilization"], multiply_adds / seconds / (755 * 1170 * 750e6 * 5.5))
        self.assertIn("one run", estimate["error"]["basis"])

    def test_it_names_what_bounds_the_step(self):
        for values, bound in [
            ({"streamed_multiply_adds_per_cycle": 1}, "compute"),
            ({"cycles_per_wavelet": 12}, "fabric"),
            ({"external_link_bytes_per_second": 5e9}, "weight_stream"),
            ({"step_overhead_seconds": 5}, "fixed_cost"),
        ]:
            estimate = self.large("--wafer", self.wafer(**values))
            self.assertEqual(estimate["bound_by"], bound)
            self.assertIsNone(estimate["error"])

    def test_it_gives_no_error_for_a_step_that_mostly_waits_for_spills(self):
        estimate = self.large(batch=512, micro_batch=512)
        self.assertGreater(self.report()["sram_savings"]["spilled_bytes"], 0)
        self.assertEqual(estimate["bound_by"], "weight_stream")
        self.assertIsNone(estimate["error"])
        self.assertRegex(self.outcome.text, "not known: .*spills")

    def test_it_gives_no_error_for_images_or_very_long_sequences(self):
        images = {"name": "vision_transformer", "hidden_size": 4096, "num_heads": 32, "num_classes": 10}
        for model, batch, reason in [
            ({**images, "image_size": [224, 224], "patch_size": [16, 16]}, 512, "language models"),
            ({**LARGE, "max_position_embeddings": 16384}, 4, "shorter sequences"),
        ]:
            estimate = self.large(model=model, batch=batch, micro_batch=None)
            self.assertIsNone(estimate["error"])
            self.assertIn(reason, estimate["why_unchecked"])

    def test_wafers_share_a_batch_and_pay_for_their_tree(self):
        one = self.large(batch=64)
        for wafers, levels in [(4, 1), (16, 2)]:
            many = self.large("--num_csx", wafers, batch=64 * wafers)
            matrices = 2 * 12 * 4096**2 + (4096 + 2048) * 4096
            self.assertAlmostEqual(
                many["seconds"]["tree"], (matrices + levels * 2 * 4096 * 16384) * 4 / 150e9, places=4
            )
            self.assertAlmostEqual(many["seconds"]["compute"], one["seconds"]["compute"])
        uneven = self.large("--num_csx", 3, batch=128)
        self.assertAlmostEqual(uneven["seconds"]["compute"], one["seconds"]["compute"])

    def test_several_wafers_train_to_the_same_losses(self):
        for actual, wanted in zip(self.losses(self.params(), "--num_csx", 5), self.losses(self.params()), strict=True):
            self.assertAlmostEqual(actual, wanted, delta=1e-4)

    def test_it_says_how_many_wafers_get_no_samples(self):
        for batch, text in [
            (1, "one sample, which leaves 4 of the 5"),
            (3, "of 1, which leaves 2 of the 5 wafers idle"),
        ]:
            self.compile(self.params(batch=batch), "--num_csx", 5)
            self.assertIn(text, self.outcome.text)

    def test_zero_weights_are_skipped(self):
        dense, sparse = self.large(), self.large(sparsity=0.75)
        self.assertEqual(dense["multiply_adds"] - sparse["multiply_adds"], 0.75 * 3 * 64 * 2048 * 2 * 12 * 4096**2)
        self.assertLess(sparse["seconds"]["compute"], 0.6 * dense["seconds"]["compute"])
        rising = {"algorithm": "gmp", "update": {"freq": 10}, "schedule": {"type": "linear", "init": 0, "slope": 1e-4}}
        self.assertEqual(self.large(sparsity=rising)["multiply_adds"], dense["multiply_adds"])

    def test_a_token_pays_only_for_the_experts_that_it_chose(self):
        def estimate(experts, chosen):
            return self.large(model={**LARGE, "name": "mixtral", "moe": {"num_experts": experts, "top_k": chosen}})

        two, eight = estimate(2, 2), estimate(8, 2)
        self.assertEqual(eight["multiply_adds"] - two["multiply_adds"], 3 * 64 * 2048 * 2 * 4096 * 6)
        self.assertLess(eight["seconds"]["compute"], 0.5 * estimate(8, 8)["seconds"]["compute"])


class Routing(Compiling):
    def test_the_pe_program_is_verified_on_request_also_from_the_cache(self):
        self.compile(self.params(micro_batch=5), "--grid", "7x5")
        self.assertNotIn("Routed", self.outcome.text)
        self.compile("p.yaml", "--grid", "7x5", "--verify_pe")
        self.assertRegex(self.outcome.text, r"(?s)Reusing.*Routed +'accumulate' on [4-8] of 24 colours")

    def test_a_wafer_with_too_few_colours_is_refused(self):
        flags = ["--compile_only", "--verify_pe", "--wafer", self.wafer(colors=3)]
        self.assertIn("need 4 colours", self.waferloom("fit", self.params(), *flags, statuses=(3,)).errors)


class Misfits(Compiling):
    def advice(self, name, *flags):
        report = self.compile(name, *flags, statuses=(4,))
        self.assertFalse(report["fits"])
        self.assertGreater(report["sram"]["peak_bytes_per_pe"], report["sram"]["limit_bytes_per_pe"])
        self.assertRegex(
            report["reason"],
            r"needs [0-9,]+ bytes per PE.* \([0-9x]+[fi][0-9]+\) in module 'model.*', with [0-9,]+ bytes",
        )
        self.assertIn(report["reason"], self.outcome.errors)
        return report["reason"]

    def test_a_pinned_size_that_is_too_large_is_given_one_that_fits(self):
        reason = self.advice(self.params(batch=4096, micro_batch=4096), "--grid", "2x2")
        size = int(re.search(rf"It fits with {FLAG}: (\d+)", reason)[1])
        self.assertTrue(self.compile(self.params(batch=4096, micro_batch=size), "--grid", "2x2")["fits"])

    def test_a_grid_that_is_too_small_is_given_one_that_fits(self):
        name = self.params({**TINY, "hidden_size": 3000, "max_position_embeddings": 512}, batch=1)
        grid = re.search(r"It fits with --grid (\S+)", self.advice(name, "--grid", "1x1"))[1]
        self.assertTrue(self.compile(name, "--grid", grid)["fits"])

    def test_where_nothing_else_helps_it_says_how_much_sram_would(self):
        small = {"width": 2, "height": 2}
        reason = self.advice(self.params(batch=1), "--wafer", self.wafer(sram_bytes=8192, **small))
        needed = int(re.search(r"`sram_bytes: (\d+)`", reason)[1])
        self.assertTrue(self.compile("p.yaml", "--wafer", self.wafer(sram_bytes=needed, **small))["fits"])

    def test_training_what_the_host_cannot_hold_is_refused_before_anything_is_allocated(self):
        name = self.params({**LARGE, "hidden_size": 65536, "filter_size": 262144, "num_hidden_layers": 40}, batch=1)
        for device in ("CSX", "CPU"):
            outcome = self.waferloom("fit", name, "--target_device", device, statuses=(3,))
            self.assertRegex(outcome.errors, r"need 15\.0 TiB of host memory, and the host has")
            self.assertNotIn("Compiling", outcome.text)
            self.assertLess(outcome.peak_bytes, 1 << 30)


class Cache(Compiling):
    def fit(self, name, *flags):
        return self.waferloom("fit", name, "--grid", "4x4", "-c", "cache", "--logging", "DEBUG", *flags).text

    def assert_compiles(self, text, *, graph, kernels):
        self.assertEqual("Compiling the train graph" in text, graph)
        self.assertEqual("wl-fuse took" in text, graph)
        self.assertEqual("kernels for this host" in text, kernels)

    def test_training_after_a_compile_compiles_nothing_even_if_another_came_between(self):
        self.assert_compiles(self.fit(self.params(), "--compile_only"), graph=True, kernels=True)
        self.fit(self.params(name="other.yaml", micro_batch=3), "--compile_only")
        self.assert_compiles(self.fit("p.yaml", "-o", "elsewhere"), graph=False, kernels=False)

    def test_another_kind_of_cpu_rebuilds_only_its_kernels(self):
        self.fit(self.params(), "--compile_only")
        with mock.patch.dict(os.environ, WAFERLOOM_HOST_CPU="x86-64"):
            self.assert_compiles(self.fit("p.yaml"), graph=False, kernels=True)
            self.assert_compiles(self.fit("p.yaml"), graph=False, kernels=False)
        self.assert_compiles(self.fit("p.yaml"), graph=False, kernels=False)

    def test_every_option_that_matters_is_in_the_key(self):
        self.fit(self.params(), "--compile_only")
        for flags in (["--num_csx", 2], ["--wafer", self.wafer(tree_fan_out=2)]):
            self.assertIn("Compiling the train graph", self.fit("p.yaml", "--compile_only", *flags))
        for changes in ({"micro_batch": None}, {"micro_batch": 6}, {"sparsity": 0.5}, {"sparsity": 0.6}):
            self.assertIn("Compiling the train graph", self.fit(self.params(**changes), "--compile_only"))

    def test_damaged_entries_are_rebuilt_with_a_notice(self):
        before = re.findall(r"Loss=\S+", self.fit(self.params()))
        for path in [*(self.folder / "cache" / "entries").iterdir(), *(self.folder / "cache" / "host").iterdir()]:
            damaged = bytearray(path.read_bytes())
            damaged[len(damaged) // 2] ^= 1
            path.write_bytes(damaged)
        text = self.fit("p.yaml")
        self.assertRegex(text, r"entries/\S+ cannot be read, and is replaced")
        self.assertRegex(text, r"host/\S+ cannot be read, and is replaced")
        self.assertEqual(re.findall(r"Loss=\S+", text), before)
        self.assert_compiles(self.fit("p.yaml"), graph=False, kernels=False)

    def test_runs_can_share_a_cache_at_the_same_time_and_it_can_be_moved(self):
        names = [self.params(name=f"{number}.yaml", micro_batch=3 + number % 2) for number in range(4)]
        with ThreadPoolExecutor() as pool:
            texts = list(pool.map(lambda name: self.fit(name, "-o", name + ".run"), names))
        self.assertEqual([text for text in texts if "cannot be read" in text], [])
        self.assertEqual(re.findall(r"Loss=\S+", texts[0]), re.findall(r"Loss=\S+", texts[2]))
        self.assertEqual(list((self.folder / "cache").rglob("*.part")), [])
        shutil.move(self.folder / "cache", self.folder / "moved")
        text = self.waferloom("fit", names[1], "--grid", "4x4", "-c", "moved", "--logging", "DEBUG").text
        self.assert_compiles(text, graph=False, kernels=False)


class PublishedRuns(unittest.TestCase):
    @unittest.skipUnless(MEASUREMENTS.is_file(), f"the survey of measurements is not at {MEASUREMENTS}")
    def test_the_figures_are_those_of_the_survey(self):
        with MEASUREMENTS.open() as file:
            rows = {row["id"]: row for row in csv.DictReader(file)}
        for name, run in tomllib.loads((BENCH / "published_runs.toml").read_text())["runs"].items():
            row = rows[name]
            rate = float(row["value"])
            if epoch := re.fullmatch(r"(hours|seconds) per (\d+) samples", row["unit"]):
                rate = int(epoch[2]) / rate / (3600 if epoch[1] == "hours" else 1)
            self.assertAlmostEqual(run["rate"] / rate, 1, delta=1e-3, msg=name)
            self.assertEqual((run["wafer"][-1], run.get("systems", 1)), (row["system"][-1], int(row["num_csx"])))
            self.assertIn(row["batch_size"], (str(run["batch"]), "not stated"))


class AgainstHardware(unittest.TestCase):
    def test_the_estimates_are_within_their_tolerances_and_as_the_docs_have_them(self):
        outcome = subprocess.run(
            [sys.executable, "-B", BENCH / "published_runs.py"], capture_output=True, text=True, check=False
        )
        self.assertEqual(outcome.returncode, 0, outcome.stdout + outcome.stderr)
        self.assertIn(outcome.stdout, (ROOT / "docs" / "accuracy.md").read_text(), "paste from: ./dev bench hardware")
