"""Loggers. The built-in ones are `ProgressLogger` and `TensorBoardLogger`."""

from waferloom.trainer.callbacks import BuiltInCallback, Callback, built_in


class Logger(Callback):
    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        """Called only on log steps."""

    def flush(self) -> None:
        """After each loop, and before each checkpoint."""


class BuiltInLogger(BuiltInCallback, Logger):
    kind = "loggers"


def __getattr__(name: str) -> type[BuiltInLogger]:
    return built_in(BuiltInLogger, name)
