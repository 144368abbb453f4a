"""The processes that take turns in `./dev bench train`."""

import contextlib
import json
import math
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compiles import Settings

#: After a turn, its threads spin for a while.
PAUSE_SECONDS = 0.3
LEAST_TURN_SECONDS = 0.5


def _launch_of(ranks: int) -> list[dict[str, str]]:
    """The variables that torchrun would set. Under that, the ranks would share one standard input."""
    if ranks == 1:
        return [{}]
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = {"WORLD_SIZE": str(ranks), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    return [place | {"RANK": str(rank)} for rank in range(ranks)]


class Contender:
    """A process of its own, so that its memory and its start are its own too.

    It writes a line of JSON with its `parameters` when its first step could start. For each number that it then reads,
    it takes so many steps, and answers with their `seconds` and the last `loss`. Of several ranks, the first does.
    """

    def __init__(self, label: str, command: Sequence[str], folder: Path, ranks: int = 1) -> None:
        self.label = label
        self.seconds: list[float] = []
        #: After each turn.
        self.losses: list[float] = []
        self._log = folder / "log"
        environment = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}
        start = time.perf_counter()
        with self._log.open("w") as log:
            self.processes = [
                subprocess.Popen(
                    command,
                    cwd=folder,
                    env={**environment, **launch},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL if rank else subprocess.PIPE,
                    stderr=log,
                    text=True,
                )
                for rank, launch in enumerate(_launch_of(ranks))
            ]
        self.process = self.processes[0]
        self.parameters: int = self._answer()["parameters"]
        self.start_seconds = time.perf_counter() - start
        self.step(1)
        self.first_step_seconds = time.perf_counter() - start
        self._steps_per_turn = math.ceil(LEAST_TURN_SECONDS / self.step(2)[-1])

    def _answer(self) -> dict[str, Any]:
        for line in self.process.stdout or []:
            if line.startswith("{"):
                return dict(json.loads(line))
        raise SystemExit(f"{self.label} exited with {self.process.wait()}:\n{self._log.read_text()}")

    def step(self, count: int) -> list[float]:
        for process in self.processes:
            print(count, file=process.stdin, flush=True)
        answer = self._answer()
        if answer["loss"] is None or not math.isfinite(answer["loss"]):
            raise SystemExit(f"the loss of {self.label} is not finite")
        self.losses.append(answer["loss"])
        return list(answer["seconds"])

    def take_turn(self) -> None:
        time.sleep(PAUSE_SECONDS)
        # A short step would still be waking the threads and filling the caches.
        warming = 1 if self._steps_per_turn > 1 else 0
        self.seconds += self.step(warming + self._steps_per_turn)[warming:]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    def forget_peak(self) -> None:
        """From now on the peak counts from the memory in use, and no longer hides growth below that of the compile."""
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")


class Field(contextlib.ExitStack):
    """Starts contenders one by one, each from empty caches, and ends them all."""

    def new_folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def _start(self, label: str, command: Sequence[str], folder: Path, ranks: int = 1) -> Contender:
        time.sleep(PAUSE_SECONDS)
        contender = Contender(label, command, folder, ranks)
        for process in contender.processes:
            self.enter_context(process)
            self.callback(process.kill)
        return contender

    def python(self, label: str, way: str, case: str) -> Contender:
        worker = Path(__file__).with_name("training_worker.py")
        return self._start(label, [sys.executable, "-B", str(worker), way, case], self.new_folder())

    def native(self, label: str, params: Settings, folder: Path | None = None, ranks: int = 1) -> Contender:
        folder = folder or self.new_folder()
        (folder / "params.yaml").write_text(json.dumps(params))
        return self._start(label, ["waferloom-bench", "steps", "params.yaml"], folder, ranks)
