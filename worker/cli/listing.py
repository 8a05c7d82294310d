"""`sre-rca list`. Scripts poll it, so it loads no more than a thread's record needs."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated

import typer
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from worker.cli.terminal import JsonFlag, out, plain, print_json
from worker.config import RedisSettings, load
from worker.store.connection import connect
from worker.store.threads import Thread, Threads

HEADINGS = ["thread", "admitted (UTC)", "state", "alert", "cause or error"]
STYLES = {"diagnosed": "green", "inconclusive": "yellow", "dead": "red", "skipped": "dim"}


def list_threads(
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 50,
    incident: Annotated[str | None, typer.Option(help="Only this incident's threads, earliest first.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List threads, the most recently active first."""
    with connect(load(RedisSettings)) as client:
        threads = Threads(client)
        found = threads.of_incident(incident) if incident else threads.newest()
        print_threads(islice(found, limit), as_json, "No such incident." if incident else "No threads yet.")


def print_threads(threads: Iterable[Thread], as_json: bool, when_empty: str) -> None:
    if as_json:
        for thread in threads:
            print_json(thread.model_dump(mode="json"))
        return
    rows = [_row(thread) for thread in threads]
    if not rows:
        out.print(when_empty)
    elif out.is_terminal:
        _print_table(rows)
    else:  # in a pipe, a row stays one line
        lines = [HEADINGS, *([cell.plain for cell in row] for row in rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        print("\n".join("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines))


def _row(thread: Thread) -> list[Text]:
    state, title = thread.status or thread.state, thread.title + (" (resolved)" if thread.resolved_at else "")
    cells = thread.thread_id, f"{thread.admitted_at:%m-%d %H:%M:%S}", state, title, thread.cause or error_of(thread)
    return list(map(plain, cells, ["", "", STYLES.get(state, ""), "", ""]))


def _print_table(rows: list[list[Text]]) -> None:
    from rich.table import Column, Table

    columns = (Column(heading, no_wrap=number < 3, overflow="fold") for number, heading in enumerate(HEADINGS))
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*row)
    out.print(table)


def error_of(thread: Thread) -> str:
    return ": ".join(filter(None, (thread.failed_node, thread.error)))
