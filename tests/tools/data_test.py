"""Trains on files that h5py and NumPy wrote, sound and not, and reads what `data preprocess` wrote."""

import json
import re

import h5py
import numpy as np
import yaml
from command import ROOT, CommandTest

GPT = {"name": "gpt2", "vocab_size": 256, "max_position_embeddings": 8}
GPT |= {"hidden_size": 8, "filter_size": 8, "num_heads": 2, "num_hidden_layers": 1}
VIT = {"name": "vision_transformer", "image_size": [4, 6], "patch_size": [2, 2], "num_classes": 3}
VIT |= {"hidden_size": 8, "filter_size": 8, "num_heads": 2, "num_hidden_layers": 1}
MAP = "GptHDF5MapDataProcessor"
TOKENS = np.random.default_rng(0).integers(0, 256, 161)
TOKENS[ord("\r") == TOKENS] = ord("\n")  # as they would be read from a text file
ARRAYS = {
    "input_ids": TOKENS[:-1].reshape(20, 8),
    "attention_mask": np.ones((20, 8), int),
    "labels": TOKENS[1:].reshape(20, 8),
}
SAMPLES = np.stack(list(ARRAYS.values()), 1).astype("i4")


class Data(CommandTest):
    def save(self, name, array=None, **arrays):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, array)
        elif path.suffix == ".h5":
            with h5py.File(path, "w") as file:
                for key, values in (arrays or {"data": array}).items():
                    file.create_dataset(key, data=values, compression="gzip")
        else:
            array.tofile(path)
        return path

    def fit(self, processor, data_dir, *flags, model=GPT, status=0, saves=False, **keys):
        init = {"seed": 1, "model": model, "optimizer": {"SGD": {}}, "loop": {"max_steps": 100 if status else 6}}
        init["checkpoint"] = {"steps": 50 * saves}
        loader = {"data_processor": processor, "data_dir": data_dir, "batch_size": 4, **keys}
        (self.folder / "p.yaml").write_text(yaml.dump({"trainer": {"init": init, "fit": {"train_dataloader": loader}}}))
        return self.waferloom("fit", "p.yaml", *(flags or ["--target_device", "CPU"]), statuses=(status,))

    def losses(self, *arguments, **keys):
        found = re.findall(r"Loss=(\S+),", self.fit(*arguments, **keys).output)
        self.assertEqual(len(found), 6)
        return found

    def assert_refused(self, complaint, *arguments, status=2, **keys):
        self.assertIn(complaint, self.fit(*arguments, status=status, **keys).errors)


class Formats(Data):
    def test_the_same_tokens_train_alike_in_every_format(self):
        self.save("text", TOKENS.astype("u1"))
        expected = self.losses("TextDataProcessor", "text")
        # As text, 10 comes before 2.
        self.save("samples/10.h5", SAMPLES[:7])
        self.save("samples/2.h5", SAMPLES[7:])
        self.save("corpus/a.h5", TOKENS[:13].astype(">u2"))
        self.save("corpus/b.h5", TOKENS[13:])
        self.save("tokens.bin", TOKENS.astype("u2"))
        self.save("streams/a.npy", TOKENS[:50].astype("u1"))
        self.save("streams/b.npy", TOKENS[50:].astype("u4"))
        self.save("named/a.h5", **ARRAYS | {"attention_mask": ARRAYS["attention_mask"].astype(bool)})
        for name, array in ARRAYS.items():
            self.save(f"arrays/{name.replace('labels', 'y')}.npy", array.astype("f8"))
        self.waferloom("data", "preprocess", "text", "-o", "made", "--max_sequence_length", 8, "--tokens_per_shard", 24)
        self.waferloom("data", "preprocess", "text", "-o", "stream", "--format", "corpus", "--dtype", "uint16")
        for processor, data_dir, keys in [
            (MAP, "samples", {}),
            (MAP, "corpus", {"max_sequence_length": 8}),
            (MAP, "made", {}),
            (MAP, "stream", {"max_sequence_length": 8}),
            ("GptHDF5DataProcessor", "samples", {"shuffle": False}),
            ("TokenDataProcessor", "tokens.bin", {"dtype": "uint16"}),
            ("TokenDataProcessor", "streams", {}),
            ("ArrayDataProcessor", "named", {}),
            ("ArrayDataProcessor", "arrays", {"arrays": {"labels": "y"}}),
        ]:
            with self.subTest(f"{processor} on {data_dir}"):
                self.assertEqual(self.losses(processor, data_dir, **keys), expected)

    def test_h5py_finds_model_zoos_layout_in_what_is_preprocessed(self):
        (self.folder / "a.jsonl").write_text('{"body": "ab"}\n{"body": [300, 7]}\n')
        flags = ["--max_sequence_length", 4, "--jsonl_key", "body", "--eos_id", 1]
        self.assertIn("at least 301", self.waferloom("data", "preprocess", "a.jsonl", "-o", "out", *flags).output)
        with h5py.File(self.folder / "out" / "shard_000000.h5") as file:
            self.assertEqual((file.attrs["n_examples"], file["data"].dtype), (2, np.int32))
            expected = [[[97, 98, 1, 300], [1, 1, 1, 1], [98, 1, 300, 7]], [[7, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0]]]
            self.assertEqual(file["data"][:].tolist(), expected)

    def test_a_long_text_is_tokenized_as_if_it_were_read_whole(self):
        text = (ROOT / "LICENSE").read_text() * 80 + "слово, 世界。\n世界\u00a0 x " * 50000
        (self.folder / "a.txt").write_text(text)
        (self.folder / "a.jsonl").write_text(json.dumps({"text": text}))
        flags = ["--format", "corpus", "--tokenizer", ROOT / "tests" / "data" / "tokenizers" / "pattern.json"]
        streams = []
        for name in ["a.txt", "a.jsonl"]:
            self.waferloom("data", "preprocess", name, "-o", f"{name}.out", *flags)
            with h5py.File(self.folder / f"{name}.out" / "shard_000000.h5") as file:
                streams.append(file["data"][:])
        np.testing.assert_array_equal(*streams)

    def test_shards_of_version_1_are_read(self):
        self.losses(MAP, str(ROOT / "tests" / "data" / "shards" / "version_1"))

    def test_memory_does_not_grow_with_the_data(self):
        peaks = []
        for tokens in [10**3, 10**9]:
            # Only the last token takes room on the disk.
            with h5py.File(self.folder / "big.h5", "w") as file:
                file.create_dataset("data", (tokens,), "u1")[-1] = 1
            peaks.append(self.fit(MAP, "big.h5", max_sequence_length=8, shuffle=True).peak_bytes)
        self.assertLess(peaks[1], peaks[0] * 1.1)


class WrongData(Data):
    def test_a_missing_or_cut_shard_is_named(self):
        self.assert_refused("/nowhere does not exist", MAP, "nowhere")
        self.save("text", TOKENS.astype("u1"))
        self.waferloom("data", "preprocess", "text", "-o", "made", "--max_sequence_length", 8, "--tokens_per_shard", 24)
        shard = self.folder / "made" / "shard_000003.h5"
        shard.write_bytes(shard.read_bytes()[:-20])
        self.assert_refused("made/shard_000003.h5 cannot be read as HDF5: it has been cut short", MAP, "made")
        shard.unlink()
        self.assert_refused("made/shard_000003.h5 is missing", MAP, "made")
        array = self.save("cut.npy", TOKENS)
        array.write_bytes(array.read_bytes()[:-8])
        self.assert_refused(
            "cut.npy has shape [161], which is 1288 bytes, but has 1280", "TokenDataProcessor", "cut.npy"
        )
        self.assert_refused(
            "text has 161 bytes, which is no multiple of 2", "TokenDataProcessor", "text", dtype="uint16"
        )

    def test_a_shard_whose_header_claims_8_gib_does_not_get_them(self):
        shard = self.folder / "a.h5"
        with h5py.File(shard, "w") as file:
            file.attrs["n_examples"] = 5
            file["data"] = np.zeros((5, 3, 8), "i4")
        damaged = bytearray(shard.read_bytes())
        damaged[0x84] = 2  # in the length of the root group's continued header
        shard.write_bytes(damaged)
        self.assert_refused("a.h5 cannot be read as HDF5: memory allocation failed", MAP, ".")

    def test_what_would_be_read_as_zeros_or_in_another_order_is_refused(self):
        with h5py.File(self.folder / "half.h5", "w") as file:
            file.create_dataset("data", SAMPLES.shape, "i4", chunks=(4, 3, 8))[:8] = SAMPLES[:8]
        self.assert_refused("row 8 of 'data' in half.h5 was never written", MAP, "half.h5")
        with h5py.File(self.folder / "virtual.h5", "w") as file:
            layout = h5py.VirtualLayout(SAMPLES.shape, "i4")
            layout[:] = h5py.VirtualSource("gone.h5", "data", SAMPLES.shape)
            file.create_virtual_dataset("data", layout)
        self.assert_refused("virtual.h5 is a link, or is virtual", MAP, "virtual.h5", status=3)
        with h5py.File(self.folder / "lzf.h5", "w") as file:
            file.create_dataset("data", data=SAMPLES, compression="lzf")
        self.assert_refused("a filter such as LZF", MAP, "lzf.h5", status=3)
        self.save("a/a.h5", SAMPLES)
        self.save("b/b.h5", SAMPLES[:, ::-1])
        (self.folder / "b" / "data_params.json").write_text(json.dumps({"features": [*ARRAYS][::-1]}))
        self.assert_refused("they would be read as input_ids,", "GptHDF5DataProcessor", ["a", "b"], shuffle=False)
        self.save("plain.h5", **ARRAYS)
        self.save("packed.h5", **ARRAYS, position_ids=ARRAYS["labels"] % 8)
        self.assert_refused(
            "plain.h5 has no numeric array 'position_ids'", "ArrayDataProcessor", ["plain.h5", "packed.h5"]
        )
        (self.folder / "a" / "link").symlink_to("gone")
        self.assert_refused("cannot read a/link", "TextDataProcessor", "a")

    def test_wrong_validation_data_loses_no_training(self):
        samples = SAMPLES.copy()
        samples[14, 2, 5] = 256
        self.save("good.h5", SAMPLES)
        self.save("bad.h5", samples)
        self.fit(MAP, "good.h5", "--validate_only")
        config = yaml.safe_load((self.folder / "p.yaml").read_text())
        config["trainer"]["fit"]["val_dataloader"] = {"data_processor": MAP, "data_dir": "bad.h5", "batch_size": 4}
        config["trainer"]["init"] |= {
            "device": "CPU",
            "checkpoint": {"steps": 50},
            "loop": {"max_steps": 9, "eval_frequency": 5},
        }
        (self.folder / "p.yaml").write_text(yaml.dump(config))
        self.assertIn(
            "in validation batch 4 after step 5: sample 14", self.waferloom("fit", "p.yaml", statuses=(2,)).errors
        )
        self.assertTrue((self.folder / "model_dir" / "checkpoint_5.mdl").exists())

    def test_a_wrong_shape_is_named(self):
        self.save("long/a.h5", np.tile(SAMPLES, 2))
        self.assert_refused("long/a.h5: 'input_ids' has a length of 16, but max_position_embeddings is 8", MAP, "long")
        self.save("long/b.h5", SAMPLES)
        self.assert_refused("long/b.h5 has integers of shape [20, 3, 8], but long/a.h5 has", MAP, "long")
        self.save("packed/a.h5", np.zeros((20, 5, 8), int))
        self.assert_refused(
            "packed/a.h5 has shape [20, 5, 8], but this loader needs [samples, 3, length]", MAP, "packed"
        )
        self.save("images/a.h5", inputs=np.zeros((8, 4, 6, 3)), labels=np.zeros(8, int))
        complaint = "images/a.h5: 'inputs' has shape [4, 6, 3], but the model needs [3, 4, 6]"
        self.assert_refused(complaint, "ArrayDataProcessor", "images", model=VIT)
        self.save("images/a.h5", inputs=np.zeros((8, 3, 4, 6)), labels=np.zeros(7, int))
        self.assert_refused("'labels' has 7 samples, but 'inputs' has 8", "ArrayDataProcessor", "images", model=VIT)

    def test_a_value_that_the_model_cannot_take_is_named_and_the_work_is_saved(self):
        for row, value, rule in [
            (0, 256, "it must be below vocab_size"),
            (1, 2, "a mask"),
            (2, -100, "a label cannot"),
        ]:
            samples = SAMPLES.copy()
            samples[14, row, 5] = value
            self.save("a.h5", samples[:10])
            self.save("b.h5", samples[10:])
            complaint = f"at step 4: sample 4 of ./b.h5: '{list(ARRAYS)[row]}' is {value} at position 5, but {rule}"
            self.assert_refused(complaint, MAP, ".", "-o", f"run{row}", saves=True)
            self.assertTrue((self.folder / f"run{row}" / "checkpoint_3.mdl").exists())
        self.save("images/inputs.npy", np.full((8, 3, 4, 6), np.nan))
        self.save("images/labels.npy", np.zeros(8, int))
        self.assert_refused("images/*.npy: 'inputs' is nan", "ArrayDataProcessor", "images", model=VIT)

    def test_an_array_in_fortran_order_is_refused(self):
        for name, array in ARRAYS.items():
            self.save(f"{name}.npy", np.asfortranarray(array) if name == "labels" else array)
        self.assert_refused("labels.npy is in Fortran order", "ArrayDataProcessor", ".")

    def test_too_few_samples_are_counted(self):
        self.save("few/a.h5", SAMPLES[:3])
        self.assert_refused("few has 3 samples, too few for one batch of 8", MAP, "few", batch_size=8)
        (self.folder / "empty").mkdir()
        self.assert_refused("the folder empty has no .h5 files", MAP, "empty")

    def test_a_processor_without_a_reader_compiles_but_does_not_train(self):
        keys = {"model": VIT, "image_size": [4, 6], "num_classes": 3}
        self.assertIn(
            "nowhere does not exist", self.fit("ImageNet1KProcessor", "nowhere", "--compile_only", **keys).output
        )
        self.assert_refused("use ArrayDataProcessor", "ImageNet1KProcessor", "nowhere", status=3, **keys)

    def test_preprocessing_names_the_line_and_leaves_nothing_behind(self):
        (self.folder / "a.jsonl").write_text('{"text": "abcdefghij"}\n{"text": ')
        command = ["data", "preprocess", "a.jsonl", "--max_sequence_length", 2, "--tokens_per_shard", 2, "-o"]
        self.assertIn("a.jsonl:2: expected a JSON object", self.waferloom(*command, "out", statuses=(2,)).errors)
        self.assertIn("nothing is overwritten", self.waferloom(*command, ".", statuses=(2,)).errors)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["a.jsonl"])
        (self.folder / "a.jsonl").write_text('{"text": "abc"}')
        (self.folder / "killed" / ".partial").mkdir(parents=True)
        (self.folder / "killed" / ".partial" / "shard_000007.h5").touch()
        self.waferloom(*command, "killed")
        self.assertEqual(
            sorted(path.name for path in (self.folder / "killed").iterdir()), ["data_params.json", "shard_000000.h5"]
        )
