"""Runs `waferloom` as a process: stops it, kills it, starves it of disk, and reads its files with other tools."""

import json
import os
import pty
import random
import re
import resource
import shutil
import signal
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import h5py
import numpy as np

HERE = Path(__file__).parent
WAFERLOOM = os.environ["WAFERLOOM"]
ENDLESS = 10**6


class Runs(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copy(HERE.parent.parent / "LICENSE", self.folder)
        self.configure()

    def configure(self, checkpoint="checkpoint: {steps: 2}"):
        params = (HERE / "resumable.yaml").read_text().replace("checkpoint: {steps: 2}", checkpoint)
        (self.folder / "params.yaml").write_text(params)

    def start(self, model_dir, max_steps, *flags, **options):
        command = [WAFERLOOM, "run", "-p", "params.yaml", "-o", model_dir, "--max_steps", str(max_steps), *flags]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
        process = self.enterContext(subprocess.Popen(command, cwd=self.folder, text=True, **options))
        self.addCleanup(process.kill)
        return process

    def train(self, model_dir, max_steps, *flags, status=0, **options):
        process = self.start(model_dir, max_steps, *flags, **options)
        output = process.communicate()[0]
        self.assertEqual(process.returncode, status, output)
        return output

    def read_until(self, process, text):
        lines = []
        for line in process.stdout:
            lines.append(line)
            if text in line:
                return "".join(lines)
        self.fail(f"the run ended without '{text}':\n{''.join(lines)}")

    def saved_steps(self, model_dir):
        return sorted(int(path.stem.split("_")[1]) for path in (self.folder / model_dir).glob("checkpoint_*.mdl"))

    def assert_ends_as_an_unbroken_run(self, model_dir):
        last = self.saved_steps(model_dir)[-1] + 3
        self.train(model_dir, last)
        self.configure(f"checkpoint: {{steps: {ENDLESS}}}")
        unbroken = self.train("unbroken", last)
        paths = [self.folder / name / f"checkpoint_{last}.mdl" for name in (model_dir, "unbroken")]
        diff = subprocess.run([WAFERLOOM, "checkpoint", "diff", *paths], capture_output=True, text=True, check=False)
        self.assertEqual(diff.returncode, 0, diff.stdout + diff.stderr)
        return unbroken


class Survival(Runs):
    def test_a_signal_finishes_the_step_and_saves_it(self):
        self.configure("checkpoint: {}")
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            process = self.start("run", ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
            output = self.read_until(process, "| Train")
            process.send_signal(stop)
            output += process.stdout.read()
            self.assertEqual(process.wait(), 128 + stop)
            last = int(re.findall(r"Step=(\d+)", output)[-1])
            self.assertIn(f"stopped by {stop.name} after step {last}", output)
            self.assertEqual(self.saved_steps("run")[-1], last)
        self.configure()
        self.assert_ends_as_an_unbroken_run("run")

    def test_it_saves_even_if_the_signal_has_ended_the_reader_of_its_log(self):
        self.configure("checkpoint: {}")
        process = self.start("run", ENDLESS, "--cpu")
        self.read_until(process, "| Train")
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(), 128 + signal.SIGINT)
        self.assertEqual(len(self.saved_steps("run")), 1)

    def test_under_nohup_a_hangup_stops_nothing(self):
        self.configure("checkpoint: {}")
        process = self.start("run", ENDLESS, "--cpu", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
        self.read_until(process, "| Train")
        process.send_signal(signal.SIGHUP)
        process.send_signal(signal.SIGTERM)
        self.assertIn("stopped by SIGTERM", process.stdout.read())

    def test_a_second_run_is_refused_and_a_killed_one_leaves_no_lock(self):
        first = self.start("run", ENDLESS, "--cpu")
        self.read_until(first, "Saved checkpoint")
        self.assertIn("another run is using run", self.train("run", ENDLESS, "--cpu", status=2))
        first.kill()
        first.wait()
        self.assertIn("Loading checkpoint", self.train("run", ENDLESS, "--cpu", "--steps", "1"))

    def test_a_full_disk_is_an_error_that_leaves_earlier_checkpoints_whole(self):
        self.configure("checkpoint: {steps: 2}\n    callbacks: [KeepNCheckpoints: {n: 1}]")
        self.train("run", 2, "--cpu")
        earlier = self.folder / "run/checkpoint_2.mdl"
        whole = earlier.read_bytes()
        # A limit on the size of files fails a write as a full disk does, and needs no privileges.
        for room in (len(whole) // 20, len(whole) // 2, len(whole) - 100):

            def limit(room=room):
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

            output = self.train("run", 4, "--cpu", status=1, preexec_fn=limit)
            self.assertIn("error: cannot write run/checkpoint_4.mdl: File too large", output)
            self.assertTrue(output.splitlines()[-2].endswith("Saving checkpoint at step 4"), output)
            self.assertEqual(list(earlier.parent.glob("*.mdl*")), [earlier])
        self.assertEqual(earlier.read_bytes(), whole)
        self.assertIn("from global step 3 to 4", self.train("run", 4, "--cpu"))

    def test_only_a_terminal_gets_a_progress_bar(self):
        self.assertNotIn("\r", self.train("piped", 2, "--cpu"))
        reader, terminal = pty.openpty()
        self.addCleanup(os.close, reader)
        self.train("shown", 1, "--cpu", stdout=terminal, env={**os.environ, "TERM": "xterm"})
        os.close(terminal)
        self.assertRegex(os.read(reader, 1 << 16).decode(), r"Train \[#+\] 1/1  loss")
        self.assertNotIn("#", (self.folder / "shown/latest_run.log").read_text())


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def flat_keys(node, key=()):
    if node["type"] is None:
        return [".".join(map(str, key))]
    names = json.loads(node["context"]) or range(len(node["children_spec"]))
    children = zip(names, node["children_spec"], strict=True)
    return [leaf for name, child in children for leaf in flat_keys(child, (*key, name))]


class Files(Runs):
    def test_h5py_finds_the_vendors_layout_and_the_exported_values(self):
        self.train("run", 2, "--cpu")
        path = self.folder / "run/checkpoint_2.mdl"
        subprocess.run([WAFERLOOM, "checkpoint", "export", path], check=True, capture_output=True)
        exported = path.with_suffix(".safetensors").read_bytes()
        start = 8 + int.from_bytes(exported[:8], "little")
        header = json.loads(exported[8:start])

        with h5py.File(path) as file, h5py.File(HERE.parent / "data/modelzoo/tiny.mdl") as vendor:
            for name in ("__version__", "__SUCCESS__", "__cstorch_version__"):
                self.assertEqual(repr(file.attrs[name]), repr(vendor.attrs[name]))
            keys = flat_keys(json.loads(json.loads(file.attrs["__spec__"])[1])[1])
            records = {key: json.loads(file.attrs[f"{key}.__metadata__"])[f"{key}.__metadata__"] for key in keys}
            self.assertEqual(records["global_step"]["scalar_value"], 2)
            self.assertEqual(set(file), {key for key in keys if "__NONE__" not in records[key]})
            for key in ("model.model.lm_head.weight", "optimizer.state.0.beta1_power", "schedulers.0.last_epoch"):
                self.assertEqual(file[key].dtype, vendor[key].dtype)
                self.assertEqual(list(file[key].shape), records[key]["shapes"][0])
                self.assertEqual(set(file[key].attrs), set(vendor[key].attrs))
            del header["__metadata__"]
            self.assertEqual(len(header), sum(key.startswith("model.") for key in keys))
            for name, entry in header.items():
                values = np.frombuffer(exported[start:][slice(*entry["data_offsets"])], "<f4")
                np.testing.assert_array_equal(values.reshape(entry["shape"]), file[f"model.{name}"])

    def test_a_diff_covers_the_whole_of_a_large_tensor(self):
        count = 2**21 + 5
        changed = np.zeros(count, "<f4")
        changed[[0, 2**20, -1]] = 1, -7, 2
        header = json.dumps({"w": {"dtype": "F32", "shape": [count], "data_offsets": [0, 4 * count]}}).encode()
        paths = [self.folder / "a.safetensors", self.folder / "b.safetensors"]
        for path, values in zip(paths, (np.zeros_like(changed), changed), strict=True):
            path.write_bytes(struct.pack("<Q", len(header)) + header + values.tobytes())
        diff = subprocess.run([WAFERLOOM, "checkpoint", "diff", *paths], capture_output=True, text=True, check=False)
        self.assertIn("model.w: 3 of 2,097,157 elements differ, by up to 7\n", diff.stdout)

    def test_the_event_file_is_a_series_of_tfrecords_with_the_losses(self):
        losses = [float(loss) for loss in re.findall(r"Loss=([\d.]+)", self.train("run", 3, "--cpu"))]
        (path,) = (self.folder / "run/events").glob("events.out.tfevents.*")
        data, events = path.read_bytes(), []
        while data:
            length, length_crc = struct.unpack_from("<QI", data)
            event, event_crc = struct.unpack_from(f"<{length}sI", data, 12)
            self.assertEqual((length_crc, event_crc), (masked_crc32c(data[:8]), masked_crc32c(event)))
            events.append(event)
            data = data[16 + length :]
        self.assertIn(b"brain.Event:2", events[0])
        logged = [struct.unpack("<f", event[-4:])[0] for event in events if event[:-4].endswith(b"\x04loss\x15")]
        np.testing.assert_allclose(logged, losses, atol=1e-5)


class RandomKills(Runs):
    def test_a_run_that_is_killed_100_times_equals_the_unbroken_one(self):
        self.configure("checkpoint: {steps: 3}\n    callbacks: [KeepNCheckpoints: {n: 1}]")
        moments = random.Random(0)
        output, kills_within_a_save = "", 0
        for kill in range(100):
            before = self.saved_steps("run")
            process = self.start("run", ENDLESS)
            # One in five falls on starting, compiling or loading, and the others among the steps and saves.
            lines = self.read_until(process, "Starting train loop") if kill % 5 else ""
            time.sleep(moments.uniform(0, 0.25 if lines else 1.5))
            process.kill()
            lines += process.stdout.read()
            self.assertEqual(process.wait(), -signal.SIGKILL, lines)
            self.assertNotIn("WARNING", lines)
            for first in re.findall(r"from global step (\d+)", lines):
                self.assertEqual(int(first), max(before, default=0) + 1)
            kills_within_a_save += any((self.folder / "run").glob(".*.mdl.part"))
            output += lines

        losses = re.compile(r"Step=(\d+), Loss=([\d.]+),")
        expected = dict(losses.findall(self.assert_ends_as_an_unbroken_run("run")))
        for step, loss in losses.findall(output):
            self.assertEqual(loss, expected[step], f"at step {step}")
        print(f"{kills_within_a_save} kills fell within a save; {len(expected)} steps")
        self.assertGreater(kills_within_a_save, 10)
