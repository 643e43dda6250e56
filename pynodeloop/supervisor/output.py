"""Where an app's output goes."""

import os

from .. import cluster
from . import Refusal, home
from .logs import ISO_TIME, LineBuffer, open_log
from .spec import Spec


class Output:
    """An app's two logs. In the foreground they are the daemon's own streams, unless named."""

    def __init__(self, spec: Spec, foreground: bool) -> None:
        stem = home.path("logs", spec.name)
        usual = (
            ("/dev/stdout", "/dev/stderr")
            if foreground
            else (f"{stem}-out.log", f"{stem}-error.log")
        )
        self._time_format = spec.log_date_format or (ISO_TIME if spec.time else None)
        try:
            self.out = open_log(spec.out_file or usual[0], spec.max_log_size)
            self.error = open_log(spec.error_file or usual[1], spec.max_log_size)
        except OSError as error:
            path = os.fsdecode(error.filename or "")
            raise Refusal(f"{spec.name} cannot log to {path}: {error.strerror}") from None

    def follow(self, worker: cluster.Worker) -> None:
        """Log what a worker writes."""
        buffers = {
            "stdout": LineBuffer(self.out.write, self._time_format),
            "stderr": LineBuffer(self.error.write, self._time_format),
        }

        def finish() -> None:
            for buffer in buffers.values():
                buffer.end()

        worker.on("output", lambda stream, chunk: buffers[stream].add(chunk)).on("exit", finish)
