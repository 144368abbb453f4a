"""`waferloom report`, and what compiles and runs leave for it."""

import csv
import json
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from xml.etree import ElementTree

from compile_test import FLAG, HALF, LARGE, TINY, Compiling

SCRIPT = "<script>alert(1)</script>"
ODD_NAMES = [SCRIPT, "=1+1", '"><img src=x onerror=alert(2)>', "grüß,\x1b[31m"]
ODD_MODEL = f"""
import collections, torch, waferloom, waferloom.pytorch as cstorch
layers = [(name, torch.nn.Linear(4 + i, 5 + i)) for i, name in enumerate({ODD_NAMES!r})]
model = cstorch.compile(torch.nn.Sequential(collections.OrderedDict(layers)), cstorch.backend("CSX", artifact_dir="odd"))
step = cstorch.trace(lambda batch: model(batch).sum().backward())
step(torch.ones(6, 4))
"""


class Reporting(Compiling):
    def tiny(self, *flags, to="model_dir", **settings):
        self.waferloom("fit", self.params(**settings), "-o", to, *(flags or ("--compile_only", "--grid", "4x3")))
        return json.loads((self.folder / to / "report" / "train.json").read_text())

    def misfit(self):
        name = self.params({**TINY, "hidden_size": 3000, "max_position_embeddings": 512}, batch=1)
        return self.compile(name, "--grid", "1x1", statuses=(4,))

    def odd_names(self):
        (self.folder / "odd.py").write_text(ODD_MODEL)
        subprocess.run([sys.executable, "-B", "odd.py"], cwd=self.folder, check=True, capture_output=True)
        return "odd"

    def show(self, *words, status=0):
        return self.waferloom("report", *words, statuses=(status,)).text


class Terminal(Reporting):
    def test_the_verdict_comes_first_and_the_page_last(self):
        estimate = self.compile(self.params(LARGE, 64, precision=HALF, micro_batch=32))["estimate"]
        text = self.show("model_dir")
        rate, error = estimate["samples_per_second"], estimate["error"]["relative"]
        self.assertRegex(
            text,
            rf"(?s)^'train' fits on wse3\n  Batch  64 samples in 2 micro-batches of 32\n"
            rf"  Rate +{rate:.0f} samples/sec .* between {rate / (1 + error):.0f} and {rate / (1 - error):.0f} .*"
            rf"Bound +by {estimate['bound_by'].replace('_', ' ')}.*Costliest modules.*layers\.\*\..*Fullest memory.*"
            rf"Floor plan.*Page: {self.folder}/model_dir/report/index.html\n$",
        )

    def test_a_folder_its_reports_or_one_file_give_the_same_and_a_lost_page_comes_back(self):
        self.tiny()
        page = self.folder / "model_dir" / "report" / "index.html"
        written = page.read_bytes()
        page.unlink()
        texts = {self.show(place) for place in ("model_dir", "model_dir/report/", "model_dir/report/train.json")}
        self.assertEqual(len(texts), 1)
        self.assertEqual(page.read_bytes(), written)

    def test_a_misfit_shows_its_nearest_plan_without_times(self):
        report = self.misfit()
        self.assertNotRegex(json.dumps(report), 'cycles": [1-9]|estimate|timeline')
        largest = report["tensors"][report["sram"]["peak"]["tensors"][0]]
        self.assertIn(f"with {largest['bytes_per_pe']:,} bytes per PE", report["reason"])
        self.assertRegex(self.show("model_dir", "--svg", "plan.svg"), r"(?s)^'train' does not fit.*It fits with --grid")
        self.assertIn("Does not fit", (self.folder / "plan.svg").read_text())
        self.assertIn("nothing to export", self.show("model_dir", "--csv", "a.csv", "--perfetto", "a.json", status=2))
        self.assertFalse((self.folder / "a.csv").exists())

    def test_any_failed_compile_replaces_the_report_before_it(self):
        self.tiny()
        report = self.compile(self.params(micro_batch={"explore": {"min": 13}}), statuses=(2,))
        self.assertEqual((report["fits"], report["exit_status"]), (False, 2))
        self.assertRegex(self.show("model_dir"), r"^'train' did not compile for wse3\n.*a wafer has 12 samples")

    def test_a_diff_gives_both_figures_and_their_ratio(self):
        old, new = self.tiny(to="old"), self.tiny("--compile_only", "--grid", "8x6", to="new")
        text = self.show("new", "--diff", "old")
        before, after = old["sram"]["peak_bytes_per_pe"], new["sram"]["peak_bytes_per_pe"]
        self.assertRegex(text, rf"SRAM bytes per PE +{before:,} +{after:,} +{after / before - 1:+.1%}")
        self.assertRegex(
            text, r"(?s)rectangle +4x3 +8x6.*Modules that changed most.* -[0-9.]+ us.*new/report/diff.html"
        )
        self.assertIn("No figure and no module", self.show("old", "--diff", "old"))
        self.misfit()
        self.assertRegex(self.show("old", "--diff", "model_dir"), r"(?s)fits +no +yes.*bytes per PE at the peak")

    def test_modules_have_the_same_names_when_their_weights_are_cut_into_blocks(self):
        self.waferloom("config", "pull", "demo")
        for grid in "4x4", "8x8":
            self.waferloom("fit", "demo.yaml", "--compile_only", "--grid", grid, "-o", grid)
            names = {
                row["name"] for row in json.loads((self.folder / grid / "report/train.json").read_text())["modules"]
            }
            self.assertEqual({name.partition(".ffn.ffn.")[2][:1] for name in names}, {"", "0", "1"})

    def test_a_diff_takes_the_same_graph_and_no_other_page_is_replaced(self):
        self.tiny()
        reports = self.folder / "model_dir" / "report"
        self.tiny("--compile_only", "--grid", "8x6", to="copy")
        shutil.copy(reports / "train.json", reports / "eval.json")
        shutil.copy(reports / "train.json", self.folder / "copy/report/eval.json")
        self.assertIn("No figure and no module", self.show(reports / "eval.json", "--diff", "copy"))
        for page, flags in [("index.html", ()), ("diff.html", ("--diff", "copy"))]:
            (reports / page).write_text("mine")
            self.assertIn(f"{page} is some other page", self.show("model_dir", *flags))
            self.assertEqual((reports / page).read_text(), "mine")

    def test_a_bad_report_is_named_with_its_fault(self):
        report = self.tiny()
        path = self.folder / "model_dir" / "report" / "train.json"
        whole = path.read_text()
        for contents, status, complaint in [
            (whole[:5000], 2, "is cut short after 5,000 bytes"),
            ("", 2, "is cut short after 0 bytes"),
            (whole.replace('"fits": true', '"fits": yes', 1), 2, "is not JSON in UTF-8 at line 3"),
            ("[1]", 2, "is no waferloom report"),
            ("[" * 100000, 2, "is nested too deeply"),
            (json.dumps({**report, "version": 2}), 3, "of version 2, and this waferloom reads version 1"),
            (json.dumps({**report, "sram": {}}), 2, "is damaged (key 'peak' not found)"),
            (json.dumps({**report, "layouts": []}).replace('"programs"', '"p"'), 2, "is damaged"),
            (json.dumps(report).replace('"pes": 4', '"pes": 0'), 2, "is damaged ('pes' is 0)"),
        ]:
            with self.subTest(complaint):
                path.write_text(contents)
                self.assertRegex(self.show("model_dir", status=status), rf"train\.json .*{re.escape(complaint[3:])}")

    def test_a_wrong_place_or_graph_is_refused_and_no_export_overwrites_a_report(self):
        self.assertIn("there is no nowhere", self.show("nowhere", status=2))
        self.assertIn("holds no report", self.show(".", status=2))
        report = self.tiny()
        self.assertIn("no report on 'eval'; it has train", self.show("model_dir", "--graph", "eval", status=2))
        self.assertIn("is a report", self.show("model_dir", "--perfetto", "model_dir/report/train.json", status=2))
        self.assertEqual(self.report(), report)


class Advice(Reporting):
    def follow(self, start, *flags, **settings):
        """Each piece of advice, with the rate that a compile with its setting gives."""
        report = self.compile(self.params(**settings), *flags)
        advice = next(row for row in report["advice"] if row["text"].startswith(start))
        self.assertAlmostEqual(
            advice["samples_per_second"] / report["estimate"]["samples_per_second"], 1 + advice["gain"]
        )
        flags = list(flags)
        for setting in advice["setting"].split(", "):
            if setting.startswith("--"):
                flags += setting.split()
            elif setting.startswith(FLAG):
                settings["micro_batch"] = int(setting.split()[-1])
            else:
                settings["loop"] = {"max_steps": 1, setting.split(": ")[0]: int(setting.split()[-1])}
        followed = self.compile(self.params(**settings), *flags)
        self.assertAlmostEqual(followed["estimate"]["samples_per_second"] / advice["samples_per_second"], 1)
        return advice, followed

    def test_a_poor_micro_batch_is_given_a_better_one(self):
        advice, followed = self.follow("micro-batch", model=LARGE, batch=64, precision=HALF, micro_batch=1)
        sram = followed["sram"]
        self.assertGreater(advice["gain"], 0.5)
        self.assertIn(f"{sram['peak_bytes_per_pe'] / sram['limit_bytes_per_pe']:.0%} of SRAM", advice["text"])

    def test_a_larger_grid_more_systems_and_longer_steps_give_what_was_promised(self):
        settings = {"model": LARGE, "batch": 64, "precision": HALF, "micro_batch": 8}
        self.follow("grid 512x512", "--grid", "256x256", **{**settings, "micro_batch": "auto"})
        self.follow("2 systems", **settings)
        self.follow("2 batches", **settings)

    def test_no_longer_step_is_offered_than_an_epoch_holds(self):
        for batches, is_offered in [(2, True), (3, False)]:
            advice = self.tiny(loop={"max_steps": 1, "grad_accum_steps": batches})["advice"]
            self.assertEqual(any("grad_accum_steps" in row["setting"] for row in advice), is_offered)


class Exports(Reporting):
    def test_the_trace_has_the_timeline_without_overlaps(self):
        report = self.tiny("--grid", "4x3", "--engine", "cycle", "--max_steps", "1", micro_batch=5)
        self.show("model_dir", "--perfetto", "model_dir/report/trace.json")
        events = json.loads((self.folder / "model_dir/report/trace.json").read_text())["traceEvents"]
        microseconds = 1e6 / report["wafer"]["clock_hz"]
        self.assertLessEqual({"compute", "collectives", "streams", "spills", "stalls"}, set(report["timeline"]))
        for track, spans in report["timeline"].items():
            slices = [(event["ts"], event["dur"]) for event in events if event.get("cat") == track]
            self.assertEqual(len(slices), len(spans))
            self.assertAlmostEqual(sum(slices[-1]), sum(spans[-1][:2]) * microseconds, delta=1e-3)
            for (start, length), (following, _) in pairwise(slices):
                self.assertLessEqual(start + length, following + 1e-9, track)
        sram = report["sram"]
        fullest = max(sum(event["args"].values()) for event in events if event["ph"] == "C")
        self.assertEqual(fullest, sram["peak_bytes_per_pe"] - sram["peak"]["bytes_per_pe"]["gaps"])
        self.assertIn("it has train", self.show("model_dir", "--graph", "trace", status=2))

    def test_names_stay_text(self):
        text = self.show(self.odd_names(), "--svg", "plan.svg", "--csv", "modules.csv")
        self.assertIn(SCRIPT, text)
        self.assertNotIn("\x1b", text)
        svg = ElementTree.parse(self.folder / "plan.svg")
        self.assertEqual({node.tag.split("}")[1] for node in svg.iter()}, {"svg", "rect", "text"})
        self.assertLessEqual(set(ODD_NAMES[:3]), {node.text for node in svg.iter()})
        with (self.folder / "modules.csv").open(newline="") as file:
            names = {row["name"] for row in csv.DictReader(file)}
        self.assertLessEqual({SCRIPT, "'=1+1", *ODD_NAMES[2:]}, names)


class Losses(Reporting):
    def fit(self, *flags, steps):
        name = self.params(checkpoint={"steps": 2}, loop={"max_steps": steps})
        return self.losses(name, "--grid", "3x3", *flags)

    def assert_curve(self, first_step, losses):
        curve = self.report()["losses"]["train"]
        self.assertEqual(curve["steps"], list(range(first_step, first_step + len(losses))))
        self.assertEqual([round(loss, 5) for loss in curve["values"]], losses)

    def test_the_curve_is_that_of_the_run_and_goes_on_when_it_resumes(self):
        first = self.fit(steps=4)
        self.assert_curve(1, first)
        self.compile("p.yaml", "--grid", "4x4")
        self.assert_curve(1, first + self.fit(steps=6))
        self.assert_curve(1, first[:2] + self.fit("--checkpoint_path", "model_dir/checkpoint_2.mdl", steps=3))

    def test_another_runs_checkpoint_or_the_cpu_does_not_join_it(self):
        self.fit("-o", "other", steps=2)
        first = self.fit(steps=4)
        self.fit("--target_device", "CPU", steps=5)
        self.assert_curve(1, first)
        self.assert_curve(3, self.fit("--checkpoint_path", "other/checkpoint_2.mdl", steps=4))
