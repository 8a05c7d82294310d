"""How a process starts and ends. Most of a short command's time goes there."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8  # of malloc.h


@contextmanager
def loading() -> Iterator[None]:
    """For imports. What they make lives to the end, and searching it for garbage would take a quarter of their time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if collecting:
            gc.enable()


def stay_small() -> None:
    """For a worker, before polars and numpy load. They keep threads and memory for every core of the host.

    Left alone, glibc also keeps each thread's freed replies for that thread, and a worker peaks at twice its needs.
    """
    import ctypes

    os.environ.setdefault("POLARS_MAX_THREADS", "2")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none
        mallopt(M_MMAP_THRESHOLD, 256 * 1024)
        mallopt(M_ARENA_MAX, 2)


def run(command: typer.Typer, *, logs: bool = True) -> None:
    """What a user can mend ends in one line, not in a traceback. `logs` is whether the command may write to our log."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or NumPy starts a thread for each core, which spins at first
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it would search every installed package for one
    with loading():
        from worker.config import RedisSettings, load, misspelt_variables
        from worker.domain.errors import InputError, RetryableError

        if logs or misspelt_variables(RedisSettings):
            _start_logging()
    atexit.register(gc.freeze)  # the process's memory goes back whole
    command.rich_markup_mode = None  # the boxed help gives each flag a type, as in "--json <bool>"
    command.info.context_settings = {"max_content_width": 120}
    command.pretty_exceptions_enable = False  # those print local variables, which may hold secrets
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that is not UTF-8 still gets its report
    try:
        command()
    except (InputError, RetryableError) as error:
        raise SystemExit(f"error: {error}") from error
    except Exception as error:
        import redis

        from worker.store.connection import describe_failure

        if isinstance(error, redis.RedisError):
            raise SystemExit(f"error: {describe_failure(load(RedisSettings), error)}") from error
        if not logs:
            _start_logging()  # which masks the traceback
        raise


def _start_logging() -> None:
    import structlog

    from worker.config import misspelt_variables
    from worker.logs import start_logging
    from worker.settings import Settings

    start_logging()  # or structlog would write to standard output, into --json
    for name, meant in misspelt_variables(Settings).items():
        structlog.get_logger().warning(f"{name} is not a setting, and is ignored: did you mean {meant}?")
