"""`sre-rca` with sources that take a little time, and that do what an alert's subject asks of them.

While the file `down` exists in the working folder, every source fails. The log source kills the process on the subject
`kills-*`, raises on `crashes-*` and never returns on `hangs-*`. On `held-*` it leaves a file `SUBJECT.PID`, and waits
for as long as both that file and the file `SUBJECT` exist.
"""

import os
import random
import signal
import threading
import time
from datetime import timedelta
from pathlib import Path

import polars as pl

from tests.support.puppet import Puppet
from tests.support.tables import as_read
from worker.cli.main import main
from worker.domain import tables
from worker.domain.errors import SourceError
from worker.runtime import wiring
from worker.sources.base import Citation, Reading, Sources


class Source(Puppet):
    def read(self, signal_name, schema, scope):
        time.sleep(random.Random(scope.subject + signal_name).uniform(0, 0.2))
        if signal_name == "logs":  # first, or a cut would turn a poison alert into a report with a gap
            misbehave(scope.subject)
        if Path("down").exists():
            raise SourceError("the connection was refused")
        rows = overheating(scope) if schema is tables.METRICS and scope.namespace == "storm" else []
        return Reading(as_read(pl.DataFrame(rows, schema, orient="row")), lambda _: Citation(""))


def overheating(scope):
    """Gives the storm a cause, so that cases and incidents are written under the faults too."""
    return [
        (scope.end - timedelta(seconds=ago), "db", "cpu", "cpu", "cores", None, (2 if ago < 300 else 0.1) + ago % 7e-3)
        for ago in range(2400, 0, -30)
    ]


def misbehave(subject):
    match subject.partition("-")[0]:
        case "kills":
            os.kill(os.getpid(), signal.SIGKILL)
        case "crashes":
            raise ValueError("planted")
        case "hangs":
            threading.Event().wait()
        case "held":
            mark = Path(f"{subject}.{os.getpid()}")
            mark.touch()
            while mark.exists() and Path(subject).exists():
                time.sleep(0.05)


if __name__ == "__main__":
    wiring.open_sources = lambda *_: Sources([Source()], [Source()], [Source()], [Source()])
    main()
