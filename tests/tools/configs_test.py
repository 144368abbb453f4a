"""Whole config files: the examples, and Model Zoo's own where they are at hand."""

import json
import re
import shutil
import unittest

import jsonschema
import yaml
from command import ROOT, CommandTest

STOCK = ROOT.parent / "shared" / "modelzoo" / "configs"
needs_stock = unittest.skipUnless(
    STOCK.is_dir(), f"Model Zoo's configs are no part of this project, and not in {STOCK}"
)
OLDER = {
    "1.7/fc_mnist.yaml": "fc_mnist",
    "1.7/fc_mnist_tf.yaml": "fc_mnist",
    "1.7/gpt2_medium.yaml": "gpt2",
    "2.1/gpt2_large.yaml": "gpt2",
    "2.1/gptj_6B.yaml": "gptj",
    "2.1/llama2_7b.yaml": "llama",
}
PINNED_FOR_TRAINING = r"ScopedTrainFlags:\s+csx.performance.micro_batch_size: (\d+)"
ABOVE_A_BILLION = r"\d[bB][_.]|gpt3_xl|model_config"  # the tutorials' files are Llamas of 8B
# The target is 30% of peak for all. docs/measurements.md says why these miss it.
SHORT_OF_30_PERCENT = {"params_btlm_2p7b_8k.yaml", "params_gptj_6B_TRC2.yaml", "t5_11B.yaml"}


def is_dense_and_at_most_8k(estimate):
    length = round(estimate["tokens_per_second"] / estimate["samples_per_second"])
    return length <= 8192 and "sparse weights or experts" not in (estimate["why_unchecked"] or "")


def in_scope():
    return [STOCK / line.split()[0] for line in (STOCK / "in_scope.txt").read_text().splitlines()]


class Configs(CommandTest):
    def validator(self):
        schema = json.loads(self.waferloom("config", "schema").output)
        jsonschema.Draft7Validator.check_schema(schema)
        return jsonschema.Draft7Validator(schema)

    def shown(self, path, *flags):
        return self.waferloom("config", "show", path, *flags).output


class Examples(Configs):
    def test_each_can_be_pulled_and_learns(self):
        names = re.findall(r"^  (\w+) ", self.waferloom("config", "list").output.split("Examples")[1], re.MULTILINE)
        self.assertEqual(names, sorted(["demo", *(path.stem for path in (ROOT / "examples" / "models").iterdir())]))
        # The demo takes minutes. strangers_test.py starts it.
        names.remove("demo")
        for name in names:
            with self.subTest(name):
                self.waferloom("config", "pull", name)
                log = self.waferloom("fit", f"{name}.yaml").text
                early = float(re.search(r"Step=20, Loss=([\d.]+)", log)[1])
                self.assertLess(float(re.search(r"Avg Eval Loss: (\S+)", log)[1]), early / 2)
                self.assertNotRegex(log, "WARNING|no effect")

    def test_what_is_shown_means_the_same_and_fits_the_schema(self):
        validator = self.validator()
        for path in (ROOT / "examples" / "models").iterdir():
            with self.subTest(path.name):
                shown = self.shown(path)
                (self.folder / "shown.yaml").write_text(shown)
                self.assertEqual(self.shown("shown.yaml"), shown)
                self.assertNotIn("no effect", self.waferloom("config", "validate", "shown.yaml").errors)
                validator.validate(yaml.safe_load(path.read_text()))
                validator.validate(yaml.safe_load(shown))

    def test_the_schema_refuses_what_the_command_refuses(self):
        validator = self.validator()
        text = (ROOT / "examples" / "models" / "sparse.yaml").read_text()
        for right, wrong in [
            ("num_heads", "heads"),
            ("name: gpt2", "name: gpt9"),
            ("hidden_size: 64", "hidden_size: 0"),
            ("AdamW", "AdamX"),
            ("total_iters", "iters"),
            ("half_period", "period"),
            ("batch_size: 8", "batch_size: many"),
            ("LogSparsity: {}", "LogSparsity: {often: true}"),
        ]:
            with self.subTest(wrong):
                (self.folder / "wrong.yaml").write_text(text.replace(right, wrong))
                self.waferloom("config", "validate", "wrong.yaml", statuses=(2,))
                self.assertFalse(validator.is_valid(yaml.safe_load(text.replace(right, wrong))))

    def test_the_reference_in_the_docs_is_current(self):
        written = self.waferloom("config", "schema", "--markdown").output
        self.assertEqual(
            (ROOT / "docs" / "keys.md").read_text(), written, "run: config schema --markdown > docs/keys.md"
        )


@needs_stock
class StockFiles(Configs):
    def test_those_in_scope_are_valid_and_fit_the_schema(self):
        self.assertEqual(self.waferloom("config", "validate", *in_scope()).output.count(" is valid\n"), 83)
        validator = self.validator()
        for path in in_scope():
            if "trainer" in (config := yaml.safe_load(path.read_text())):
                validator.validate(config)

    def test_the_others_say_what_is_missing(self):
        others = sorted(set((STOCK / "2.10").rglob("*.yaml")) - set(in_scope()))
        self.assertEqual(len(others), 35)
        errors = self.waferloom("config", "validate", *others, statuses=(3,)).errors
        for path in others:
            self.assertRegex(errors, rf"unsupported: {re.escape(str(path))}:\d+: .*waferloom (does not support|has no)")


@needs_stock
class StockFilesTraced(Configs):
    def trace(self, path, *flags, statuses=(0,)):
        with self.subTest(path.name):
            outcome = self.waferloom(
                "fit", path, "--validate_only", "--target_device", "CSX", *flags, statuses=statuses
            )
            print(
                f"{outcome.status} {outcome.seconds:5.1f} s {outcome.peak_bytes >> 20:5} MiB {path.relative_to(STOCK)}"
            )

    def test_release_2_10(self):
        for path in sorted((STOCK / "2.10").rglob("*.yaml")):
            self.trace(path, statuses=(0,) if path in in_scope() else (0, 3))

    def test_what_is_shown_of_them_is_valid(self):
        for number, path in enumerate(in_scope()):
            (self.folder / f"{number}.yaml").write_text(self.shown(path))
        self.waferloom("config", "validate", *self.folder.iterdir())

    def test_older_releases(self):
        for name, model in OLDER.items():
            self.trace(STOCK / name, "--model", model)


@needs_stock
class StockFilesCompiled(Configs):
    def compile(self, path):
        outcome = self.waferloom("fit", path, "--compile_only", "--target_device", "CSX", "-o", "out")
        report = json.loads((self.folder / "out" / "report" / "train.json").read_text())
        shutil.rmtree(self.folder / "out")
        size, share = report["micro_batch_size"], report["estimate"]["utilization"]
        print(
            f"{outcome.seconds:5.1f} s {outcome.peak_bytes >> 20:5} MiB {size:5} {share:6.1%} {path.name}", flush=True
        )
        self.assertLess(outcome.peak_bytes, 4 << 30)
        return report

    def test_those_in_scope_fit_with_their_own_micro_batch_and_keep_the_wafer_busy(self):
        held_to_a_share = {}
        for path in in_scope():
            with self.subTest(path.name):
                report = self.compile(path)
                self.assertTrue(report["fits"])
                self.assertLessEqual(report["estimate"]["utilization"], 1)
                if pinned := re.search(PINNED_FOR_TRAINING, path.read_text()):
                    self.assertEqual(report["micro_batch_size"], int(pinned[1]))
                if re.search(ABOVE_A_BILLION, path.name) and is_dense_and_at_most_8k(report["estimate"]):
                    held_to_a_share[path] = report["estimate"]["utilization"]
        self.assertEqual(len(held_to_a_share), 43)
        self.assertEqual({path.name for path, share in held_to_a_share.items() if share < 0.3}, SHORT_OF_30_PERCENT)


@needs_stock
class StockFileRouted(Configs):
    def test_llama_2_7b_lowers_to_verified_routes_within_the_wafers_colours(self):
        path = STOCK / "2.10" / "nlp" / "llama" / "params_llama2_7b.yaml"
        outcome = self.waferloom("fit", path, "--compile_only", "--target_device", "CSX", "--verify_pe", "-o", "out")
        print(outcome.text, f"{outcome.seconds:.0f} s, {outcome.peak_bytes >> 20} MiB")
        self.assertIn("755x1170", outcome.text)
        colours = [int(count) for count in re.findall(r"Routed +'\w+' on (\d+) of 24 colours", outcome.text)]
        self.assertTrue(colours)
        self.assertLessEqual(max(colours), 24)
