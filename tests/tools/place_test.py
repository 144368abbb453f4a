"""`waferloom place`, on the example and on the contest's own files where they are at hand."""

import json
import sys
import unittest
from xml.etree import ElementTree

from command import ROOT, CommandTest

sys.path.append(str(ROOT / "tools" / "bench"))
from contest_scores import PUBLISHED, shuffled

CONTEST = ROOT.parent / "shared" / "ispd2020"
EXAMPLE = (ROOT / "examples" / "contest" / "small_resnet.kgraph").read_text()
QUICK = ("--iterations", 20000)
PAIR = """(* width=40
height=30
wdeltat=1
wlength=2
wadapter=10
memlimit=500 *)
conv[1] W=8 H=6 R=3 S=3 C=4 K=10 T=2 U=2 name='k1'
dblock[2] f=8 h=4 w=4 name='k2'
conv[1]:y -> dblock[2]:x, shape:[3][4][10]
"""
PAINTED = """include "common.paint"
k1 = conv( 6 8 4 10 3 3 2 2 2 3 2 4 )
k1 : name('k1)
k1 : place(0 0 R0)
k02 = dblock( 4 4 8 2 1 4 2 2 1 2 3 )
k02 : place(12 1 R90)
kmap = union( k1
k02 )
"""


class Placing(CommandTest):
    def write(self, name, text):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    def figures(self, *words):
        figures = json.loads(self.waferloom("place", *words, "--json").output)
        self.assertEqual(figures.pop("version"), 1)
        return figures

    def placed(self, graph=EXAMPLE, *flags):
        return self.figures(self.write("g.kgraph", graph), "-o", "g.paint", *QUICK, *flags)


class Scoring(Placing):
    def test_the_figures_follow_the_formulas(self):
        # The convolution is 12 x 18, and takes 3 x 3 x 2 x 3 x 9 / 4. The block is 18 x 10, turned, and its second
        # convolution takes 2 x 4 x 1 x 1 x 9. The centres are (6, 9) and (17, 10). They differ in w, and in c.
        figures = self.figures(self.write("g.kgraph", PAIR), "--score", self.write("g.paint", PAINTED))
        self.assertAlmostEqual(figures.pop("peak_memory"), 2 * 2.5 * 9 + 10 / 3 * 4 * 2.5)
        self.assertEqual(figures, {"score": 121.5 + 2 * 12 + 10 * 2, "time": 121.5, "wire_length": 12, "adapters": 2})

    def test_an_illegal_placement_is_refused_with_its_line(self):
        for old, new, message in [
            ("place(12 1", "place(11 1", "g.paint:6: k2 overlaps k1"),
            ("place(12 1", "place(12 13", "g.paint:6: k2 reaches to (22, 31), beyond the 40x30 grid"),
            ("2 3 2 4 )", "1 1 1 1 )", "k1 needs 1160.00 of memory, and memlimit is 500"),
            ("( 6 8 4", "( 8 6 4", "g.paint:2: k1 has the sizes 6 8 4 10 3 3 2 2 in the graph"),
            ("2 3 2 4 )", "2 3 0 4 )", "g.paint:2: expected c, a whole number from 1"),
            ("R90", "R180", "g.paint:6: the rotation must be R0 or R90"),
            ("k02 : place(12 1 R90)", "", "g.paint does not place k2"),
            ("k02 : place", "k1 : place", "g.paint:6: k1 is already placed at g.paint:4"),
            ("k02 =", "k3 =", "g.paint:5: the graph has no kernel k3"),
        ]:
            words = (self.write("g.kgraph", PAIR), "--score", self.write("g.paint", PAINTED.replace(old, new)))
            self.assertIn(message, self.waferloom("place", *words, statuses=(2,)).errors)


class Searching(Placing):
    def test_the_written_placement_has_the_figures_that_were_printed_and_a_picture(self):
        found = self.placed(EXAMPLE, "--svg", "g.svg")
        self.assertLessEqual(self.figures("g.kgraph", "--score", "g.paint").items(), found.items())
        self.assertLessEqual(found["time_bound"], found["time"])
        titles = ElementTree.parse(self.folder / "g.svg").findall(".//{*}title")
        self.assertEqual([title.text.split(":")[0] for title in titles], [f"k{number}" for number in range(1, 10)])

    def test_it_is_repeatable_on_any_threads(self):
        paintings = []
        for threads in (1, 3):
            self.placed(EXAMPLE, "--threads", threads, "--seed", 7)
            paintings.append((self.folder / "g.paint").read_text())
        self.assertEqual(*paintings)

    def test_numbers_order_and_encoding_do_not_matter(self):
        expected = self.placed()["score"]
        for graph in [
            shuffled(EXAMPLE, 1),
            EXAMPLE.replace("\n", "\r\n").encode("utf-16"),
            "\ufeff" + EXAMPLE.rstrip(),
        ]:
            self.assertEqual(self.placed(graph)["score"], expected)

    def test_any_time_limit_ends_it_and_leaves_a_placement(self):
        for flags in [("--time_limit", 1e-6), ("--time_limit", 0.3, "--iterations", 10**15)]:
            words = (self.write("g.kgraph", EXAMPLE), "-o", "g.paint", *flags)
            self.assertIn("paced by --time_limit", self.waferloom("place", *words).output)
            self.figures("g.kgraph", "--score", "g.paint")
        roomy = self.placed(EXAMPLE, "--time_limit", 10**6)
        self.assertEqual((roomy["cut_short"], roomy["score"]), (False, self.placed()["score"]))

    def test_a_bad_graph_is_refused_with_its_line_or_kernel_and_nothing_is_written(self):
        for old, new, status, message in [
            ("K=10", "K=ten", 2, "g.kgraph:7: expected K, a whole number from 1 to 1,048,576, but found 'ten"),
            ("K=10", "K=1.5", 2, "g.kgraph:7: expected K, a whole number"),
            ("K=10", "", 2, "g.kgraph:7: this conv lacks its size K"),
            ("K=10", "Q=1", 2, "g.kgraph:7: a conv has no size 'Q'"),
            ("dblock[2] ", "pool[2] ", 2, "g.kgraph:8: 'pool' is no kind of node"),
            ("dblock[2] ", "dblock[1] ", 2, "g.kgraph:8: node 1 is already defined at g.kgraph:7"),
            ("f=8", "f=6", 2, "g.kgraph:8: f must be a multiple of 4"),
            ("-> dblock[2]", "-> dblock[3]", 2, "g.kgraph:9: dblock[3] is not defined"),
            ("-> dblock[2]", "-> conv[1]", 2, "g.kgraph:9: this edge leads from a kernel to itself"),
            ("wlength=2", "wlenght=2", 2, "g.kgraph:4: 'wlenght' is no setting"),
            ("wlength=2", "wlength=nan", 2, "g.kgraph:4: wlength must be a number from 0"),
            ("height=30", "", 2, "must open with a comment that sets height"),
            ("*)", "", 2, "g.kgraph:1: this comment is never closed"),
            ("U=2", "U=1", 3, "g.kgraph:7: the strides T=2 and U=1 differ"),
            ("K=10", "K=100000", 4, "k1 (conv[1] at g.kgraph:7) has no shape that fits"),
            (
                "40\nheight=30",
                "9\nheight=3",
                4,
                "36 tiles, and the 9x3 grid has 27. The largest is k1 (conv[1] at g.kgraph:7)",
            ),
        ]:
            words = (self.write("g.kgraph", PAIR.replace(old, new)), "-o", "g.paint", *QUICK)
            self.assertIn(message, self.waferloom("place", *words, statuses=(status,)).errors)
            self.assertFalse((self.folder / "g.paint").exists())

    def test_flags_that_would_lose_something_are_refused(self):
        self.write("g.kgraph", PAIR)
        for flags, message in [
            ((), "give -o FILE.paint"),
            (("-o", "./g.kgraph"), "would be overwritten"),
            (("-o", "a", "--score", "b"), "excludes"),
            (("-o", "a", "--time_limit", 0), "must be above 0"),
        ]:
            self.assertIn(message, self.waferloom("place", "g.kgraph", *flags, statuses=(2,)).errors)


@unittest.skipUnless(CONTEST.is_dir(), f"the contest's files are not at {CONTEST}")
class Contest(Placing):
    def test_the_sample_solutions_have_their_known_figures(self):
        for case, time, memory, length, adapters, score in [
            ("A", 72576, 17894.4, 2041.5, 19, 74617.5),
            ("C", 144384, 17429.33, 10213.5, 161, 154597.5),
            ("D", 56448, 9272.89, 5443.5, 62, 61891.5),
        ]:
            figures = self.figures(CONTEST / f"{case}.kgraph", "--score", CONTEST / "solutions" / f"{case}.paint")
            self.assertAlmostEqual(figures.pop("peak_memory"), memory, places=2)
            self.assertEqual(figures, {"score": score, "time": time, "wire_length": length, "adapters": adapters})

    def test_a_short_search_comes_near_the_published_scores_and_finds_the_known_bounds(self):
        for case, bound in {"A": 33152, "B": 62181, "K": 252, "M": 2156544}.items():
            figures = self.figures(CONTEST / f"{case}.kgraph", "-o", "g.paint", "--iterations", 100000)
            self.assertEqual(figures["time_bound"], bound)
            self.assertLess(figures["score"], 1.05 * min(PUBLISHED[case].values()))
