"""The exceptions of the package. Each has the exit status that the `waferloom` command would end with."""

import signal
from collections.abc import Sequence


class Error(RuntimeError):
    """A run has failed."""

    status = 1


class InvalidInputError(Error, ValueError):
    """A setting, an argument or the data is wrong."""

    status = 2


class UnsupportedError(Error, NotImplementedError):
    """It is valid, but the wafer or waferloom cannot do it."""

    status = 3


class DoesNotFitError(Error):
    """The model needs more memory than the wafer has."""

    status = 4


class PortingError(UnsupportedError):
    """All that the porting check has found, each finding with its place and a way out."""

    def __init__(self, findings: Sequence[str]) -> None:
        super().__init__(findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        count = f"{len(self.findings)} thing{'s' if len(self.findings) > 1 else ''}"
        lines = (f"  {number}. {finding}" for number, finding in enumerate(self.findings, start=1))
        return "\n".join([f"the porting check found {count} that the wafer cannot take:", *lines])


def from_status(status: int, message: str) -> Error:
    kinds = (InvalidInputError, UnsupportedError, DoesNotFitError)
    return next((kind for kind in kinds if kind.status == status), Error)(message)


def from_signal(number: int, message: str) -> BaseException:
    """What ends a run that a signal has stopped, once its work is saved."""
    if number == signal.SIGINT:
        return KeyboardInterrupt(message)
    stop = SystemExit(128 + number)
    stop.add_note(message)
    return stop
