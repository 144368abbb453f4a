"""Runs `waferloom` as several ranks, and compares them with one wafer in one process."""

import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path

import h5py
import numpy as np

HERE = Path(__file__).parent
WAFERLOOM = os.environ["WAFERLOOM"]
ENDLESS = 10**6
#: Far beyond any run here. It only turns a hang into a failure.
HANG_SECONDS = 300


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun_variables(rank, ranks, port):
    return {"RANK": rank, "WORLD_SIZE": ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def srun_variables(rank, ranks, port):
    """The node's name is never looked up, since one node means loopback."""
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_NODES": 1, "SLURM_STEP_NODELIST": "node07.invalid"}
    return step | {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": ranks, "MASTER_PORT": port}


def listening_addresses(process):
    """In the kernel's notation, where 0100007F is 127.0.0.1."""
    links = {str(path.readlink()) for path in Path(f"/proc/{process.pid}/fd").iterdir() if path.is_socket()}
    tables = [path.read_text() for path in Path("/proc/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links}


class Ranks(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cache = cls.enterClassContext(tempfile.TemporaryDirectory())

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.params = (HERE / "shared.yaml").read_text()
        # Each sample counts for another number of tokens, so a mean of the wafers' means would be wrong.
        draws = np.random.default_rng(0)
        self.tokens = (draws.random((40, 14)) ** 4 * 256).astype(np.int32)
        (self.folder / "data").mkdir()
        np.save(self.folder / "data/input_ids.npy", np.ascontiguousarray(self.tokens[:, :-1]))
        np.save(self.folder / "data/labels.npy", np.ascontiguousarray(self.tokens[:, 1:]))
        np.save(self.folder / "data/attention_mask.npy", np.int32(np.arange(13) <= draws.integers(13, size=(40, 1))))
        self.configure()

    def configure(self, *changes, name="params.yaml"):
        params = self.params
        for old, new in changes:
            self.assertIn(old, params)
            params = params.replace(old, new)
        (self.folder / name).write_text(params)

    def command(self, model_dir, wafers, *flags, words=("fit", "params.yaml")):
        return [WAFERLOOM, *words, "-o", model_dir, "-c", self.cache, "--num_csx", str(wafers), *map(str, flags)]

    def start(self, command, variables=None):
        environment = os.environ | {name: str(value) for name, value in (variables or {}).items()}
        process = subprocess.Popen(
            command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def launch(self, commands, variables=torchrun_variables):
        port = free_port()
        return [self.start(each, variables(rank, len(commands), port)) for rank, each in enumerate(commands)]

    def finish(self, processes, status=0):
        outputs = [process.communicate(timeout=HANG_SECONDS)[0] for process in processes]
        self.assertEqual([process.returncode for process in processes], [status] * len(processes), "\n".join(outputs))
        return outputs

    def train(self, model_dir, wafers, ranks, *flags, **options):
        return self.finish(self.launch([self.command(model_dir, wafers, *flags, **options)] * ranks))

    def read_until(self, process, text):
        lines = []
        while text not in "".join(lines[-1:]):
            lines.append(process.stdout.readline())
            self.assertTrue(lines[-1], f"the run ended without '{text}':\n{''.join(lines)}")
        return "".join(lines)

    def tensors(self, model_dir, step, pattern):
        with h5py.File(self.folder / model_dir / f"checkpoint_{step}.mdl") as file:
            found = {key: file[key][()] for key in file if re.search(pattern, key) and hasattr(file[key], "shape")}
        self.assertGreater(len(found), 10)
        return found

    def losses(self, model_dir):
        curves = json.loads((self.folder / model_dir / "report/train.json").read_text())["losses"]
        return {name: dict(zip(each["steps"], each["values"], strict=True)) for name, each in curves.items()}

    def saved_steps(self, model_dir):
        return sorted(int(path.stem.split("_")[1]) for path in (self.folder / model_dir).glob("checkpoint_*.mdl"))

    def assert_same_training(self, actual, expected, last_step=6):
        for name, curve in self.losses(expected).items():
            for step, loss in curve.items():
                self.assertAlmostEqual(self.losses(actual)[name][step], loss, delta=1e-4, msg=f"{name} at {step}")
        weights = self.tensors(actual, last_step, r"^model\.")
        for name, weight in self.tensors(expected, last_step, r"^model\.").items():
            np.testing.assert_allclose(weights[name], weight, rtol=0, atol=1e-4, err_msg=name)

    def assert_same_gradients(self, actual, expected):
        """After one step, SGD's momentum is the gradient itself."""
        gradients = self.tensors(actual, 1, "momentum_buffer")
        for name, gradient in self.tensors(expected, 1, "momentum_buffer").items():
            tolerance = 1e-4 * np.abs(gradient).max() + 1e-7
            np.testing.assert_allclose(gradients[name], gradient, rtol=0, atol=tolerance, err_msg=name)


def figures_in(log, name):
    found = [float(value) for value in re.findall(rf"{name} = (\S+)", log)]
    assert found, log
    return found


class Equivalence(Ranks):
    def test_any_wafers_and_ranks_give_the_gradients_losses_and_metrics_of_one(self):
        (one,) = self.train("one", 1, 1)
        for wafers, ranks in [(2, 1), (3, 1), (2, 2), (3, 3), (3, 2), (4, 4)]:
            with self.subTest(wafers=wafers, ranks=ranks):
                name = f"{wafers}_in_{ranks}"
                log, *others = self.train(name, wafers, ranks)
                self.assert_same_gradients(name, "one")
                self.assert_same_training(name, "one")
                for metric in ("lm_perplexity", "accuracy"):
                    np.testing.assert_allclose(figures_in(log, metric), figures_in(one, metric), rtol=1e-4)
                self.assertEqual(others, [""] * (ranks - 1))
                self.assertEqual(self.saved_steps(name), [1, 2, 3, 4, 5, 6])
                self.assertEqual(len(list((self.folder / name).rglob("events.out.*"))), 1)

    def test_likewise_with_adamw_clipping_and_several_batches_for_a_step(self):
        self.configure(
            ("SGD: {lr: 0.1, momentum: 0.5}", "AdamW: {lr: 1.0e-3, eps: 1.0e-6}"),
            ("enabled: false", "enabled: false, max_gradient_norm: 1.0"),
            ("eval_steps: 2", "eval_steps: 2, grad_accum_steps: 2"),
        )
        self.train("one", 1, 1)
        for wafers, ranks in [(2, 1), (3, 1), (2, 2), (3, 3)]:
            self.train(f"{wafers}_in_{ranks}", wafers, ranks)
            self.assert_same_training(f"{wafers}_in_{ranks}", "one")

    def test_likewise_on_each_engine_and_strategy(self):
        self.configure(("num_hidden_layers: 2", "num_hidden_layers: 1"), ("max_steps: 6", "max_steps: 2"))
        self.train("one", 1, 1)
        for flags in (
            ["--block", "1x1"],
            ["--engine", "cycle", "--grid", "3x2"],
            ["--execution_strategy", "pipeline", "--grid", "12x8", "--block", "1x1"],
        ):
            with self.subTest(flags=flags):
                self.train(flags[1], 2, 2, *flags)
                self.assert_same_gradients(flags[1], "one")
                self.assert_same_training(flags[1], "one", last_step=2)

    def test_each_rank_simulates_only_its_own_wafer(self):
        """By the cycles that are counted: two and three of the five samples, and no work twice."""
        self.configure(("num_hidden_layers: 2", "num_hidden_layers: 1"), ("eval_steps: 2", "eval_frequency: 0"))
        flags = ["--engine", "cycle", "--grid", "3x2", "--max_steps", 1, "--logging", "DEBUG"]
        logs = self.train("both", 2, 1, *flags) + self.train("apart", 2, 2, *flags)
        both, first, second = (int(re.search(r"'accumulate' took (\S+)", log)[1].replace(",", "")) for log in logs)
        self.assertAlmostEqual(first / both, 2 / 5, delta=0.1)
        self.assertAlmostEqual((first + second) / both, 1, delta=0.05)

    def test_two_ranks_under_torchrun(self):
        self.train("one", 1, 1)
        place = ["--master_addr", "127.0.0.1", "--master_port", str(free_port())]
        torchrun = ["torchrun", "--nproc_per_node", "2", *place, "--no_python"]
        # Both commands use the one store of torchrun's.
        twice = ["sh", "-c", '"$@" --compile_only && "$@"', "sh"]
        (log,) = self.finish([self.start([*torchrun, *twice, *self.command("two", 2)])])
        self.assertEqual(log.count("2 ranks on"), 2)
        self.assertEqual(log.count("Step=6, Loss"), 1)
        self.assert_same_gradients("two", "one")
        self.assert_same_training("two", "one")

    def test_a_checkpoint_resumes_with_any_wafers_and_ranks(self):
        self.train("one", 1, 1)
        for last_step, wafers, ranks in [(2, 2, 2), (3, 1, 1), (5, 3, 3), (6, 3, 1)]:
            self.train("varied", wafers, ranks, "--max_steps", last_step)
        self.assert_same_training("varied", "one")
        logs = [self.train("one", ranks, ranks, words=("validate_all", "params.yaml"))[0] for ranks in (1, 2)]
        np.testing.assert_allclose(*(figures_in(log, "lm_perplexity") for log in logs), rtol=1e-4)

    def test_all_ranks_skip_the_same_overflowing_steps(self):
        scaled = "fp16_type: float16, loss_scaling_factor: dynamic, initial_loss_scale: 4194304, max_loss_scale: 1.0e+9"
        self.configure(("enabled: false", scaled), ("max_steps: 6", "max_steps: 10"))
        logs = [self.train(f"in_{ranks}", 2, ranks)[0] for ranks in (1, 2)]
        scales = [re.findall(r"overflowed at a loss scale of (\d+)", log) for log in logs]
        self.assertEqual(scales[0], scales[1])
        self.assertTrue(0 < len(scales[0]) < 9, scales)
        self.assert_same_training("in_2", "in_1", last_step=10)

    def test_berts_masks_and_their_scale_are_those_of_the_whole_batch(self):
        words = [f"w{number}" for number in range(20)]
        (self.folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]))
        rows = [["[CLS]", *words[length : length * 2], "[SEP]"] for length in range(1, 11)]
        lines = [f'"{row}","{[0] * len(row)}",0' for row in rows]
        (self.folder / "csv").mkdir()
        (self.folder / "csv/rows.csv").write_text("\n".join(["tokens,segment_ids,is_random_next", *lines]))
        (self.folder / "csv/meta.dat").write_text("rows.csv 10\n")
        data = (
            "BertCSVDynamicMaskDataProcessor, data_dir: csv, vocab_file: vocab.txt, max_sequence_length: 13, "
            "max_predictions_per_seq: 4, masked_lm_prob: 0.4, dynamic_mlm_scale: true"
        )
        self.configure(
            ("gpt2", "bert"), ("vocab_size: 256", "vocab_size: 25"), ("ArrayDataProcessor, data_dir: data", data)
        )
        self.train("one", 1, 1)
        self.train("two", 2, 2)
        self.assert_same_gradients("two", "one")
        self.assert_same_training("two", "one")


class Launches(Ranks):
    def test_srun_with_more_tasks_than_wafers(self):
        for wafers in (1, 2):
            logs = self.finish(self.launch([self.command(f"on_{wafers}", wafers)] * 7, srun_variables))
            self.assertIn("Step=6", logs[0])
            for rank in range(wafers, 7):
                self.assertRegex(logs[rank], rf"^Rank {rank} of 7 is not needed, since the run has {wafers} wafer.*\n$")
        self.assert_same_training("on_2", "on_1")

    def test_only_several_ranks_listen_and_on_one_host_only_on_loopback(self):
        for wafers, ranks, expected in [(2, 1, set()), (1, 2, set()), (2, 2, {"0100007F"})]:
            command = self.command(f"{wafers}_in_{ranks}", wafers, "--max_steps", ENDLESS)
            processes = self.launch([command] * ranks, srun_variables)
            self.read_until(processes[0], "| Train")
            for process in processes[:wafers]:
                self.assertEqual(listening_addresses(process), expected)
            for process in processes:
                process.kill()

    def test_one_rank_compiles(self):
        self.cache = self.folder / "cache"
        first, second = self.launch([self.command("run", 2), self.command("run", 2, "--logging", "DEBUG")])
        logs = self.finish([first, second])
        self.assertEqual([log.count("Compiling the") for log in logs], [2, 0])
        self.assertEqual(logs[1].count("Reusing the"), 2)

    def test_a_finished_run_is_skipped_if_so_asked(self):
        self.train("run", 2, 2)
        self.assertIn("already reached its max_steps", self.train("run", 2, 2, "--skip_finished")[0])
        self.assertIn("Step=7", self.train("run", 2, 2, "--skip_finished", "--max_steps", 7)[0])


class Failures(Ranks):
    def test_a_killed_rank_ends_the_others_and_a_restart_is_the_unbroken_run(self):
        self.configure(("steps: 1}", "steps: 5}"), ("eval_steps: 2", "eval_frequency: 0"))
        for victim in (2, 0):
            processes = self.launch([self.command("run", 3, "--max_steps", ENDLESS)] * 3)
            self.read_until(processes[0], "Saved checkpoint")
            processes.pop(victim).kill()
            for log in self.finish(processes, status=1):
                self.assertRegex(log, rf"error: .*has lost rank {victim} .*Start the run again")
        last_step = self.saved_steps("run")[-1] + 5
        logs = [self.train(name, 3, 3, "--max_steps", last_step)[0] for name in ("run", "unbroken")]
        resumed, unbroken = (re.findall(r"Step=\d+, Loss=[\d.]+", log) for log in logs)
        self.assertEqual(resumed, unbroken[-5:])
        np.testing.assert_equal(*(self.tensors(name, last_step, r"^model\.") for name in ("run", "unbroken")))

    def test_so_does_one_that_falls_silent(self):
        first, second = self.launch([self.command("run", 2, "--max_steps", ENDLESS)] * 2)
        self.read_until(first, "| Train")
        second.send_signal(signal.SIGSTOP)
        self.assertIn("has lost rank 1", self.finish([first], status=1)[0])

    def test_a_signal_to_any_rank_stops_all_after_one_step_which_is_saved(self):
        self.configure(("checkpoint: {steps: 1}", "checkpoint: {}"))
        processes = self.launch([self.command("run", 2, "--max_steps", ENDLESS)] * 2)
        self.read_until(processes[0], "Step=2")
        processes[1].terminate()
        logs = self.finish(processes, status=128 + signal.SIGTERM)
        (saved,) = self.saved_steps("run")
        for log in logs:
            self.assertIn(f"stopped by SIGTERM after step {saved},", log)

    def test_no_rank_reports_a_checkpoint_that_was_not_saved(self):
        self.configure(("checkpoint: {steps: 1}", "checkpoint: {}"))
        processes = self.launch([["env", "--ignore-signal=XFSZ", *self.command("run", 2, "--max_steps", ENDLESS)]] * 2)
        self.read_until(processes[0], "Step=2")
        resource.prlimit(processes[0].pid, resource.RLIMIT_FSIZE, (1000, 1000))
        processes[1].terminate()
        self.assertRegex(self.finish(processes, status=1)[1], r"^error: rank 0 \(on .*\) has failed: .*checkpoint_")

    def test_a_rank_with_another_config_or_other_data_is_refused(self):
        self.configure(("lr: 0.1", "lr: 0.2"), name="other.yaml")
        for other, difference in [
            (self.command("run", 2, words=("fit", "other.yaml")), "trainer.init.optimizer.SGD.lr is 0.2 against 0.1"),
            (self.command("run", 3), "num_csx is 3 against 2"),
        ]:
            for log in self.finish(self.launch([self.command("run", 2), other]), status=2):
                self.assertRegex(log, rf"of rank 1 \(on .*\) differs from that of rank 0: {difference}")

        shutil.copytree(self.folder / "data", self.folder / "host/data")
        shutil.copy(self.folder / "params.yaml", self.folder / "host")
        np.save(self.folder / "host/data/labels.npy", np.zeros((40, 13), np.int32))
        elsewhere = ["env", "--chdir", "host", *self.command("run", 2)]
        for log in self.finish(self.launch([self.command("run", 2), elsewhere]), status=2):
            self.assertRegex(log, r"differs from that of rank 0: train_dataloader\.\w+crc32c is")
        self.assertEqual(self.saved_steps("run"), [])

    def test_a_rank_that_never_arrives_is_named(self):
        for present, missing in [((0, 2), 1), ((1, 2), 0)]:
            port = free_port()
            variables = [torchrun_variables(rank, 3, port) | {"WAFERLOOM_ARRIVAL_SECONDS": 3} for rank in present]
            for log in self.finish([self.start(self.command("run", 3), each) for each in variables], status=1):
                self.assertIn(f"error: rank {missing} did not arrive at 127.0.0.1:{port} within 3 s", log)

    def test_a_port_that_is_taken(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            process = self.start(self.command("run", 2), torchrun_variables(0, 2, server.getsockname()[1]))
            self.assertIn("rank 0 cannot listen on port", self.finish([process], status=1)[0])

    def test_only_its_own_rank_reads_a_wrong_sample_and_the_steps_before_are_saved(self):
        self.configure(("shuffle: true", "shuffle: false"), ("steps: 1}", "steps: 100}"))
        self.tokens[18, 0] = 999
        np.save(self.folder / "data/input_ids.npy", np.ascontiguousarray(self.tokens[:, :-1]))
        first, second = self.finish(self.launch([self.command("run", 2)] * 2), status=2)
        self.assertRegex(first, r"error: at step 4: rank 1 \(on .*\) has failed: .*sample 18.* 999")
        self.assertRegex(second, r"error: at step 4: [^:]*sample 18")
        self.assertEqual(self.saved_steps("run"), [3])

    def test_what_only_the_first_rank_can_find_wrong_ends_all_with_its_status(self):
        too_small = self.command("run", 2, "--grid", "1x1", "--wafer", "small.yaml")
        wafer = (HERE.parents[1] / "wafers/wse3.yaml").read_text()
        (self.folder / "small.yaml").write_text(re.sub(r"(?m)^sram_bytes: \S+", "sram_bytes: 5000", wafer))
        self.assertRegex(self.finish(self.launch([too_small] * 2), status=4)[1], r"rank 0 \(on .*\) has failed")
