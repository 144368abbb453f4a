"""The report's page, in headless Chromium. No test may cause an error in the console, a dialog or a request."""

import json
import math
import re
import shutil
import unittest

from compile_test import HALF, LARGE
from playwright.sync_api import expect, sync_playwright
from report_test import ODD_NAMES, Reporting

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CYCLE_RUN = ("--grid", "7x5", "--engine", "cycle")


def number_in(text):
    return int(re.search(r"\d[\d,]*", text)[0].replace(",", ""))


@unittest.skipUnless(CHROMIUM, "there is no chromium on the PATH")
class Page(Reporting):
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.enterClassContext(sync_playwright()).chromium.launch(executable_path=CHROMIUM)

    def open(self, folder="model_dir", name="index.html", **options):
        url = (self.folder / folder / "report" / name).as_uri()
        self.page = page = self.browser.new_page(viewport={"width": 1440, "height": 2800}, **options)
        faults = []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url == url or sent.url.startswith("data:") or faults.append(sent.url))
        self.addCleanup(lambda: (self.settle(), page.close(), self.assertEqual(faults, [])))
        page.goto(url)
        self.settle()
        return page

    def settle(self):
        self.page.wait_for_selector("main[aria-busy=false]")
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.settle()

    def visit(self, x, y):
        self.page.fill("#goto", f"{x}, {y}")
        self.page.keyboard.press("Enter")

    def figure(self, selector, name):
        return float(self.page.get_attribute(selector, f"data-{name}"))

    def picture(self, selector):
        self.settle()
        return self.page.locator(selector).evaluate("(canvas) => canvas.toDataURL()")

    def module_names(self):
        return [
            text.strip("▸▾").split("\xa0")[0] for text in self.page.locator("#modules tbody td.name").all_inner_texts()
        ]

    def test_its_totals_are_those_of_the_json(self):
        report = self.tiny(*CYCLE_RUN, batch=5)
        page = self.open()
        cycles = sum(program["estimated_cycles"] for program in report["programs"])
        sram = report["sram"]
        self.assertAlmostEqual(self.figure("#timeline-total", "cycles"), cycles, delta=1)
        self.assertEqual(self.figure("#sram-total", "bytes"), sram["peak_bytes_per_pe"])
        for key in ("exposed_cycles", "lower_bound_cycles", "simulated_cycles", "stall_cycles"):
            expected = sum(row.get(key, 0) for row in report["kernels"] + report["movements"])
            self.assertAlmostEqual(self.figure(f"tfoot [data-key={key}]", "total"), expected, places=3)
        self.assertEqual(number_in(page.inner_text("tfoot [data-key=exposed_cycles]")), round(cycles))
        expect(page.locator("#alive tbody tr")).to_have_count(len(sram["peak"]["tensors"]))
        expect(page.locator("#verdict")).to_contain_text(f"{sram['peak_bytes_per_pe']:,} of 44,976 B")
        expect(page.locator("#losses")).to_contain_text(f"{report['losses']['train']['values'][-1]:.6g} at step 3")

        for estimated, counted, tolerance in [
            ("Link traffic", "Counted traffic", 0.05),
            ("Utilisation", "Counted work", 0.1),
        ]:
            self.press(estimated)
            highest = self.figure("#scale", "highest")
            self.press(counted)
            self.assertAlmostEqual(highest / self.figure("#scale", "highest"), 1, delta=tolerance)

    def test_the_tiles_of_all_pes_make_up_the_tensor(self):
        report = self.tiny("--compile_only", "--grid", "3x2", batch=5)
        page = self.open()
        tensor = next(
            row
            for row in report["tensors"]
            if row["type"].endswith("f32")
            and all(axis["dims"] and axis["spread"] == 1 for axis in map(report["layouts"][row["layout"]].get, "xy"))
        )
        positions = sorted(row["position"] for row in report["kernels"] + report["movements"])
        page.get_by_label("Instruction", exact=True).fill(str(sum(each < tensor["live"][1] for each in positions) - 1))
        self.press("SRAM")
        tiles, totals = [], []
        for x, y in [(x, y) for x in range(3) for y in range(2)]:
            self.visit(x, y)
            row = page.locator("#tiles tr", has=page.locator(f"td:first-child:text-is('{tensor['address']:,}')"))
            tiles.append(number_in(row.locator("td").last.inner_text()))
            totals.append(number_in(page.inner_text("#pe-bytes")))
        self.assertEqual(
            (sum(tiles), max(tiles)), (4 * math.prod(map(int, tensor["type"].split("x")[:-1])), tensor["bytes_per_pe"])
        )
        self.assertEqual(
            [round(self.figure("#scale", end)) for end in ("lowest", "highest")], [min(totals), max(totals)]
        )

    def test_the_wafer_zooms_from_all_its_pes_to_one(self):
        self.compile(self.params(LARGE, 64, precision=HALF, micro_batch=32))
        page = self.open()
        self.press("Whole wafer")
        expect(page.locator("#in-view")).to_have_text("755 × 1,170 PEs in view")
        pictures = set()
        for layer in ("SRAM", "Utilisation", "Link traffic", "Routes", "Tiles"):
            self.press(layer)
            pictures.add(self.picture("#wafer"))
        self.assertEqual(len(pictures), 5)

        page.click("#wafer")
        pe = page.inner_text("#pe h2")
        self.assertNotEqual(pe, "PE (0, 0)")
        for _ in range(20):
            page.mouse.wheel(0, -100)
        expect(page.locator("#in-view")).to_have_text(re.compile("^[12] × [12] PEs"))
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("#pe h2")).to_have_text(pe)

        self.visit(300, 700)
        page.locator("#wafer").focus()
        for key in ("ArrowRight", "ArrowUp", "ArrowUp", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#pe h2")).to_have_text("PE (301, 698)")
        page.keyboard.press("0")
        expect(page.locator("#in-view")).to_have_text(re.compile(r"^7\d\d × 1,"))

    def test_a_selection_shows_in_every_view(self):
        report = self.tiny()
        page = self.open()
        current = page.locator("#modules tr[aria-current=true]")
        before = [self.picture(canvas) for canvas in ("#wafer", "#timeline", "#memory")]
        page.locator("#modules tbody tr", has_text="model.loss").click()
        expect(page.locator("#instruction")).to_contain_text("model.loss")
        for canvas, picture in zip(("#wafer", "#timeline", "#memory"), before, strict=True):
            self.assertNotEqual(self.picture(canvas), picture, canvas)

        start, cycles, position = max(report["timeline"]["compute"], key=lambda span: span[1])
        kernel = next(row for row in report["kernels"] if row["position"] == position)
        share = (start + cycles / 2) / sum(program["estimated_cycles"] for program in report["programs"])
        page.click(
            "#timeline",
            position={"x": 128 + share * (page.locator("#timeline").bounding_box()["width"] - 152), "y": 38},
        )
        expect(current).to_contain_text(report["modules"][kernel["row"]]["name"])
        expect(page.locator("#instruction")).to_contain_text(kernel["why"])

        place = number_in(page.inner_text("#place"))
        whole = self.picture("#memory")
        for key in "]]][+":
            page.keyboard.press(key)
        self.assertEqual(number_in(page.inner_text("#place")), place + 2)
        self.assertNotEqual(self.picture("#memory"), whole)

        page.locator("#alive tbody tr").first.click()
        largest = report["tensors"][report["sram"]["peak"]["tensors"][0]]
        expect(page.locator("#tiles strong", has_text=largest["type"].replace("x", "×")).first).to_be_visible()

    def test_the_table_is_searched_sorted_and_opened_by_keyboard(self):
        modules = self.tiny()["modules"]
        page = self.open()
        self.assertEqual(self.module_names()[0], max(modules, key=lambda row: row["step_seconds"])["name"])
        self.press("Lower bound")
        self.press("Lower bound")
        self.assertEqual(self.module_names()[0], min(modules, key=lambda row: row["lower_bound_cycles"])["name"])

        page.keyboard.press("/")
        page.keyboard.type("LAYERS.1 proj_q")
        name = "model.transformer_decoder.layers.*.self_attn.proj_q_dense_layer"
        self.assertEqual(self.module_names(), [name])
        expect(page.locator("tfoot")).to_contain_text(f"1 of {len(modules)} modules")
        page.locator("#modules tbody tr").focus()
        for key in ("ArrowRight", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#modules tr[aria-current=true]")).to_have_count(2)
        self.assertIn("backward product: mm", self.module_names())
        page.fill("#search", "no such module")
        self.assertEqual(self.module_names(), [])

    def test_a_diff_shows_the_changes_and_both_reports(self):
        old, new = self.tiny(to="old"), self.tiny("--compile_only", "--grid", "8x6", to="new")
        self.show("new", "--diff", "old")
        page = self.open("new", "diff.html")
        before, after = old["sram"]["peak_bytes_per_pe"], new["sram"]["peak_bytes_per_pe"]
        row = page.locator("#comparison tr", has_text="SRAM bytes per PE").locator("td")
        expect(row).to_have_text(
            ["SRAM bytes per PE", f"{before:,}", f"{after:,}", f"−{1 - after / before:.1%}, better"]
        )
        for tab, rectangle in [("baseline", "4 × 3"), ("train", "8 × 6")]:
            self.press(tab)
            expect(page.locator("#verdict")).to_contain_text(rectangle)

    def test_a_misfit_and_another_failure_have_a_page(self):
        report = self.misfit()
        page = self.open()
        expect(page.locator("h1")).to_contain_text("does not fit")
        expect(page.locator("#advice")).to_contain_text("It fits with --grid")
        self.assertEqual(self.figure("#sram-total", "bytes"), report["sram"]["peak_bytes_per_pe"])
        self.press("Tiles")
        self.compile(self.params(micro_batch={"explore": {"min": 13}}), statuses=(2,))
        page.reload()
        expect(page.locator("#verdict")).to_contain_text(re.compile("did not compile.*a wafer has 12 samples"))

    def test_names_stay_text(self):
        self.show(self.odd_names(), "--diff", "odd")
        page = self.open("odd")
        self.assertLessEqual(set(ODD_NAMES[:3]), set(self.module_names()))
        for name in ODD_NAMES[:3]:
            page.locator("#modules tbody tr", has_text=name).click()
            expect(page.locator("#instruction")).to_contain_text(re.compile(re.escape(name) + r".*odd\.py:\d"))
        page.hover("#memory")
        expect(page.locator("main script, main img, #tooltip *")).to_have_count(0)

    def test_a_cut_or_newer_report_beside_a_sound_one_is_named(self):
        text = json.dumps(self.tiny())
        reports = self.folder / "model_dir" / "report"
        (reports / "eval.json").write_text(text[:999])
        (reports / "later.json").write_text(text.replace('"version": 1', '"version": 2'))
        self.tiny()
        page = self.open()
        for tab, complaint in [("eval", "eval.json is cut short"), ("later", "later.json is a report of version 2")]:
            self.press(tab)
            expect(page.get_by_role("alert")).to_contain_text(complaint)

    def test_it_follows_the_systems_theme_until_told_otherwise(self):
        self.tiny()
        page = self.open(color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 20, 27)")
        dark = self.picture("#timeline")
        self.press("Light")
        expect(page.locator("body")).to_have_css("background-color", "rgb(243, 245, 248)")
        self.assertNotEqual(self.picture("#timeline"), dark)

    def test_a_pipeline_shows_its_stages_and_one_can_be_chosen(self):
        report = self.tiny("--compile_only", "--execution_strategy", "pipeline", "--grid", "10x8", "--stages", 4)
        page = self.open()
        pipeline = report["pipeline"]
        expect(page.locator("#verdict")).to_contain_text("only roughly checked against hardware")
        expect(page.locator("#stages")).to_contain_text(f"The bottleneck is stage {pipeline['bottleneck']}")
        self.assertEqual(self.figure("#sram-total", "bytes"), report["sram"]["peak_bytes_per_pe"])
        cycles = sum(program["estimated_cycles"] for program in report["programs"])
        self.assertAlmostEqual(self.figure("#timeline-total", "cycles"), cycles, delta=2)
        tiles = page.locator("#floor-plan .stage")
        for number, stage in enumerate(pipeline["stages"]):
            row = page.locator("#stages tbody tr").nth(number)
            self.assertEqual(
                number_in(row.locator("td").nth(4).inner_text()), round(stage["compute_samples_per_second"])
            )
            row.click()
            expect(tiles.nth(number)).to_have_class(re.compile("selected"))
            # Other stages' tensors have the same addresses.
            addresses = page.locator("#tiles tbody td:first-child").all_inner_texts()
            self.assertTrue(0 < len(addresses) == len(set(addresses)), addresses)
        for layer in ("SRAM", "Utilisation", "Link traffic", "Routes"):
            self.press(layer)
