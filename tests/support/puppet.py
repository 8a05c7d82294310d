"""Runs `sre-rca` with sources that a test steers through files in the working folder.

Each reading is noted in `readings` as "SUBJECT SIGNAL". While a file `hold-SUBJECT` exists, that subject's log
source waits; while `down` exists, every source fails. The subject "poison" kills the process. After the wait,
the log source computes for the subject "busy", and every source does for "all-busy".
"""

import os
import signal
import time
from pathlib import Path

import polars as pl

from tests.support.tables import as_read
from worker.domain import tables
from worker.domain.errors import SourceError
from worker.sources.base import Citation, Reading, Sources

BUSY_SECONDS = 15


def readings(folder):
    path = folder / "readings"
    return path.read_text().splitlines() if path.exists() else []


class Puppet:
    name = "puppet"

    def read(self, signal_name, schema, scope):
        with Path("readings").open("a") as file:
            file.write(f"{scope.subject} {signal_name}\n")
        if Path("down").exists():
            raise SourceError("puppet refused the connection")
        while (signal_name == "logs" or scope.subject == "all-busy") and Path(f"hold-{scope.subject}").exists():
            time.sleep(0.02)
        busy = scope.subject == "all-busy" or (scope.subject, signal_name) == ("busy", "logs")
        busy_until = time.monotonic() + BUSY_SECONDS * busy
        while time.monotonic() < busy_until:
            sum(number * number for number in range(1000))
        if signal_name == "logs" and scope.subject == "poison":
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGKILL)
        if signal_name == "logs" and scope.subject.startswith("slow"):
            time.sleep(1)
        return Reading(as_read(pl.DataFrame(schema=schema)), lambda _: Citation(""))

    def metrics(self, scope, audit):
        return self.read("metrics", tables.METRICS, scope)

    def spans(self, scope, audit):
        return self.read("traces", tables.SPANS, scope)

    def logs(self, scope, audit):
        return self.read("logs", tables.LOGS, scope)

    def changes(self, scope, audit):
        return self.read("changes", tables.CHANGES, scope)


if __name__ == "__main__":
    from worker.cli.main import main
    from worker.runtime import wiring

    wiring.open_sources = lambda *_: Sources([Puppet()], [Puppet()], [Puppet()], [Puppet()])
    main()
