"""Runs `waferloom` in a temporary folder."""

import os
import subprocess
import tempfile
import time
import unittest
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass
class Outcome:
    status: int
    output: str
    errors: str
    seconds: float
    peak_bytes: int

    @property
    def text(self):
        return self.output + self.errors


class CommandTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def waferloom(self, *words, statuses=(0,)):
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            start = time.monotonic()
            command = [os.environ["WAFERLOOM"], *map(str, words)]
            with subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=errors) as process:
                _, ending, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(ending)
            output.seek(0)
            errors.seek(0)
            seconds = time.monotonic() - start
            outcome = Outcome(process.returncode, output.read(), errors.read(), seconds, usage.ru_maxrss * 1024)
        self.assertIn(outcome.status, statuses, outcome.text)
        return outcome
