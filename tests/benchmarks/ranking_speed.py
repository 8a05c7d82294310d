"""What the analysis costs: at ten times the input, and beside another ranker.

python -m tests.benchmarks.ranking_speed [--recordings FOLDER --beside FILE]

FILE is a Python file with a function `analyze(recording_folder)`.
"""

import argparse
import importlib.util
import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polars as pl

from tests.benchmarks.ranking_accuracy import load
from tests.support.simulation_telemetry import rank, scope_for, simulate
from tests.support.tables import as_read
from worker.checks.run import observe
from worker.cli.scoring import labelled_recordings

RUNS = 3  # the fastest counts: what the kernel charges for fresh memory varies several times over
COPIES = {"traces": 3, "logs": 3, "metrics": 10}  # of the simulated table, for a base that takes measurable time


def cpu_seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def beside(folder, file):
    spec = importlib.util.spec_from_file_location("other_ranker", file)
    other = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(other)
    paths = labelled_recordings(folder)
    times = [(cpu_seconds(lambda p: load(p).rank(), path), cpu_seconds(other.analyze, path)) for path in paths]
    ours, theirs = (sum(column) / len(paths) for column in zip(*times, strict=True))
    print(f"CPU per recording, with reading: {ours:.3f} s against {theirs:.3f} s, {ours / theirs:.2f} times")


def multiplied(table, signal, copies):
    """More requests through the same services; for metrics, more services."""
    column = "service" if signal == "metrics" else "trace_id"
    return pl.concat(table.with_columns(pl.col(column) + f"-{copy}") for copy in range(copies))


def peak_megabytes():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(signal, file):
    """In a process of its own, so that the peak is this input's."""
    scope, before = scope_for(), peak_megabytes()
    table = as_read(pl.read_parquet(file))
    runs = [
        (cpu_seconds(lambda: rank([observe(signal, table, scope)], scope)), peak_megabytes() - before)
        for _ in range(RUNS)
    ]
    return len(table), min(seconds for seconds, _ in runs), runs[0][1]


def scaling():
    incident = simulate("errors", 1, size=14, traces=4000, rate=4, span_errors=True, log_trace_ids=True)
    with tempfile.TemporaryDirectory() as folder:
        for signal, copies in COPIES.items():
            results = []
            for factor in (1, 10):
                file = Path(folder, f"{signal}{factor}.parquet")
                multiplied(incident.tables[signal], signal, copies * factor).write_parquet(file)
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    results.append(process.submit(measure, signal, file).result())
            (rows, seconds, memory), (more_rows, more_seconds, more_memory) = results
            print(
                f"{signal}: {rows:,} to {more_rows:,} rows or series; "
                f"CPU {seconds:.2f} to {more_seconds:.2f} s, {more_seconds / seconds:.1f} times; "
                f"memory {memory:.0f} to {more_memory:.0f} MiB, {more_memory / memory:.1f} times"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=Path)
    parser.add_argument("--beside", type=Path)
    arguments = parser.parse_args()
    if arguments.recordings and arguments.beside:
        beside(arguments.recordings, arguments.beside)
    scaling()
