"""What strangers bring: files as editors save them, files that reach too far, and their own terminals."""

import json
import os
import pty
import re
import subprocess
import sys
import unittest
from unittest import mock

import h5py
import numpy as np
from command import ROOT, CommandTest
from data_test import MAP, SAMPLES, Data

sys.path.append(str(ROOT / "tools" / "bench"))
import refusals

SAVINGS = {
    "mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}
PROSE = "Ça va, Zoë?\n\nČau! 😀\n" * 12
BERT = {"name": "bert", "vocab_size": 16, "max_position_embeddings": 4, "disable_nsp": True}
BERT |= {"hidden_size": 8, "filter_size": 8, "num_heads": 2, "num_hidden_layers": 1}


class OrdinaryFiles(Data):
    def assert_saving_does_not_matter(self, texts, result):
        outcomes = {}
        for saving, encode in ({"clean": str.encode} | SAVINGS).items():
            for name, text in texts.items():
                (self.folder / name).parent.mkdir(exist_ok=True)
                (self.folder / name).write_bytes(encode(text))
            outcomes[saving] = result()
        self.assertEqual(outcomes, dict.fromkeys(outcomes, outcomes["clean"]))
        return outcomes["clean"]

    def test_a_config_and_its_wafer(self):
        config = (ROOT / "examples/models/fc_mnist.yaml").read_text()
        config = config.replace("  init:\n", "  init:\n\n    backend: {wafer: mon café/wafer é.yaml}\n")
        wafer = "version: 1\nname: é\n\nbase: wse2\nwidth: 1_0\nheight: 2e1\nclock_hz: 0.5E+9\nunvalidated: Yes\n"
        texts = {"mon café/p é.yaml": config, "mon café/wafer é.yaml": wafer}

        def report():
            self.waferloom("fit", "mon café/p é.yaml", "--compile_only", "-o", "mon café/run")
            return (self.folder / "mon café/run/report/train.json").read_text()

        wafer = json.loads(self.assert_saving_does_not_matter(texts, report))["wafer"]
        self.assertEqual((wafer["name"], wafer["clock_hz"]), ("é", 5e8))

    def test_a_mistake_keeps_its_line(self):
        texts = {"p.yaml": "trainer:\n\n  init: {}\n  fit: 1\n  fit: 2\n"}

        def validate():
            return self.waferloom("config", "validate", "p.yaml", statuses=(2,)).errors

        self.assertIn("given twice, on lines 4 and 5", self.assert_saving_does_not_matter(texts, validate))

    def test_text_to_train_on(self):
        self.save("bytes.bin", np.frombuffer(PROSE.encode(), "u1"))
        losses = self.assert_saving_does_not_matter({"é.txt": PROSE}, lambda: self.losses("TextDataProcessor", "é.txt"))
        self.assertEqual(losses, self.losses("TokenDataProcessor", "bytes.bin", dtype="uint8"))

    def test_text_in_an_encoding_that_cannot_be_told_draws_a_warning(self):
        for encoding, warning in ("latin-1", "a.txt:2: this is not UTF-8"), ("utf-16-le", "a.txt is no text"):
            (self.folder / "a.txt").write_bytes(("plain\nZoë\n" * 20).encode(encoding))
            self.assertIn(warning, self.fit("TextDataProcessor", "a.txt").text)

    def test_text_and_json_lines_to_preprocess(self):
        records = "\n" + json.dumps({"text": "Zoë\r\n"}, ensure_ascii=False) + '\n \n{"text": [7]}'

        def tokens():
            output = self.folder / f"out {len(list(self.folder.iterdir()))}"
            self.waferloom("data", "preprocess", "in é", "-o", output, "--format", "corpus")
            with h5py.File(next(output.glob("*.h5"))) as file:
                return file["data"][:].tolist()

        found = self.assert_saving_does_not_matter({"in é/a.txt": PROSE, "in é/b.jsonl": records}, tokens)
        self.assertEqual(found, [*PROSE.encode(), *"Zoë\r\n".encode(), 7])

    def test_csv_with_its_list_and_vocabulary(self):
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"éàüñçøß"]
        rows = [f"\"['[CLS]', '{pieces[5 + row % 7]}', '{pieces[5 + row % 5]}']\",1\n\n" for row in range(300)]
        texts = {"csv/é 1.csv": "\ntokens,other\n" + "".join(rows), "csv/meta.dat": "\né 1.csv 300\n"}
        keys = {"vocab_file": "vocab.txt", "max_sequence_length": 4, "max_predictions_per_seq": 1, "model": BERT}
        self.assert_saving_does_not_matter(
            texts | {"vocab.txt": "\n".join(pieces)},
            lambda: self.losses("BertCSVDynamicMaskDataProcessor", "csv", **keys),
        )

    def test_the_locale_changes_nothing(self):
        (self.folder / "é.txt").write_text(PROSE, encoding="utf-8")
        expected = self.losses("TextDataProcessor", "é.txt")
        for locale in "C", "de_DE.UTF-8", "tr_TR.ISO-8859-9", "no such locale":
            with mock.patch.dict(os.environ, LC_ALL=locale):
                self.assertEqual(self.losses("TextDataProcessor", "é.txt"), expected)


class OtherPaths(Data):
    def test_a_shard_leads_to_no_other_file(self):
        secret = self.save("secret.h5", SAMPLES)
        raw = self.save("secret.bin", SAMPLES)
        makers = [
            lambda file: file.__setitem__("data", h5py.ExternalLink(secret, "data")),
            lambda file: file.create_dataset("data", SAMPLES.shape, "i4", external=[(raw, 0, SAMPLES.nbytes)]),
        ]
        for make in makers:
            with h5py.File(self.folder / "a.h5", "w") as file:
                make(file)
            with h5py.File(self.folder / "a.h5") as file:
                np.testing.assert_array_equal(file["data"], SAMPLES)
            self.assert_refused("never follows a file to another path", MAP, "a.h5", status=3)

    def test_a_list_of_files_stays_in_its_folder(self):
        (self.folder / "secret.csv").write_text("input_ids\n" + "[1]\n" * 4)
        self.save("data/a.h5", SAMPLES)
        for name in "../secret.csv", "sub/../../secret.csv", str(self.folder / "secret.csv"):
            (self.folder / "data/meta.dat").write_text(f"{name} 4\n")
            self.assert_refused("only files in or below its own folder", "BertCSVDataProcessor", "data", model=BERT)
            manifest = {"waferloom": {"version": 1, "shards": [name]}}
            (self.folder / "data/data_params.json").write_text(json.dumps(manifest))
            self.assert_refused("only files in or below its own folder", MAP, "data")


class CachedCode(CommandTest):
    def loads(self):
        """Whether it reused the executable, and the host code."""
        self.text = self.waferloom("fit", "p.yaml", "-c", "cache", "--grid", "2x2", "--logging", "DEBUG").text
        return "Reusing the train" in self.text, "kernels for this host" not in self.text

    def setUp(self):
        super().setUp()
        (self.folder / "p.yaml").write_text(refusals.params({"name": "fc_mnist", "hidden_sizes": [2]})())
        self.addCleanup(os.umask, os.umask(0))
        self.assertEqual(self.loads(), (False, False))
        self.assertEqual(self.loads(), (True, True))
        self.entries, self.host = self.folder / "cache/entries", self.folder / "cache/host"

    def test_what_others_can_write_is_not_loaded(self):
        self.host.chmod(0o775)
        self.assertEqual(self.loads(), (True, False))
        self.assertEqual(self.text.count("cache/host can be written by other users, so no code is loaded"), 1)
        # Others can then reach its files, which the umask has left open.
        self.entries.chmod(0o755)
        self.assertEqual(self.loads(), (False, False))

    def test_a_link_is_not_followed(self):
        for path in list(self.host.iterdir()):
            path.symlink_to(path.rename(self.folder / path.name))
        self.assertEqual(self.loads(), (True, False))

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file away")
    def test_what_another_user_owns_is_not_loaded(self):
        os.chown(self.entries, 12345, -1)
        os.chown(next(self.host.iterdir()), 12345, -1)
        self.assertEqual(self.loads(), (False, False))
        self.assertIn("cache/entries belongs to another user", self.text)


class Limits(CommandTest):
    def test_what_is_beyond_a_limit_is_refused_in_a_few_words(self):
        for case in refusals.CASES:
            with self.subTest(case.name):
                self.setUp()
                case.write_files(self.folder)
                errors = self.waferloom(*case.words.split(), statuses=(case.status,)).errors
                self.assertIn(case.complaint, errors)
                self.assertLess(max(map(len, errors.splitlines())), 500)


class CommandLine(CommandTest):
    def test_every_command_has_an_example_of_itself(self):
        pending, seen = [[]], 0
        while pending:
            words = pending.pop()
            text = self.waferloom(*words, "--help").output
            self.assertIn(" ".join(["Example: waferloom", *words]), " ".join(text.split()))
            listed = text.partition("SUBCOMMANDS:")[2]
            pending += [[*words, name] for name in re.findall(r"(?m)^  (\w+) ", listed)]
            seen += 1
        self.assertGreaterEqual(seen, 20)

    def test_a_misspelt_command_is_named_with_its_neighbour(self):
        for words, complaint in [
            (["fitt", "p.yaml"], "error: there is no command 'fitt'; did you mean 'fit'?"),
            (["config", "pul", "demo"], "error: there is no command 'pul'; did you mean 'pull'?"),
            (["checkpoint"], "error: a command is needed: info, diff, export"),
            (["fit"], "error: params is required\nSee `waferloom fit --help`"),
        ]:
            self.assertIn(complaint, self.waferloom(*words, statuses=(2,)).errors)

    def on_terminal(self, *words, **environment):
        ours, theirs = pty.openpty()
        command = [os.environ["WAFERLOOM"], *words]
        environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment
        subprocess.run(command, cwd=self.folder, stdout=theirs, stderr=theirs, env=environment, check=False)
        text = os.read(ours, 1 << 16)
        os.close(ours)
        os.close(theirs)
        return text

    def test_only_a_terminal_gets_colour(self):
        self.assertIn(b"\x1b[31merror:\x1b[0m cannot read", self.on_terminal("fit", "absent.yaml"))
        for environment in {"NO_COLOR": "1"}, {"TERM": "dumb"}:
            self.assertTrue(self.on_terminal("fit", "absent.yaml", **environment).startswith(b"error: cannot read"))
        self.assertTrue(self.waferloom("fit", "absent.yaml", statuses=(2,)).errors.startswith("error: cannot read"))

    def test_the_demo_trains_from_any_folder(self):
        self.waferloom("config", "pull", "demo")
        output = self.waferloom(
            "fit", "demo.yaml", "--max_steps", 1, "--eval_steps", 1, "--target_device", "CPU"
        ).output
        self.assertIn("Step=1, Loss=5.", output)
        self.assertNotRegex(output, "WARNING|\x1b")
