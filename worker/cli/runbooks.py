"""`sre-rca runbooks`: see what a report would find."""

from typing import Annotated

import typer
from rich.padding import Padding

from worker.cli.terminal import JsonFlag, out, plain, print_json
from worker.domain.errors import InputError
from worker.settings import load_settings

app = typer.Typer(help="Work with the runbook folder.", no_args_is_help=True)


@app.command()
def search(
    texts: Annotated[list[str], typer.Argument(metavar="TEXT...", help="An alert's name, runbook_url or words.")],
    as_json: JsonFlag = False,
    limit: Annotated[int, typer.Option(min=1, help="The most pages for each text.")] = 5,
) -> None:
    """Find the best pages for each text. Quote a text of several words."""
    from worker.runtime.offline import open_runbooks

    runbooks = open_runbooks(load_settings())
    if runbooks is None:
        raise InputError("no runbook folder is configured: set SRE_RCA_RUNBOOKS__PATH or runbooks.path")
    for text in texts:
        passages = runbooks.search(text, limit)
        if as_json:
            print_json([passage.model_dump(mode="json") for passage in passages])
            continue
        out.print(plain(text, "bold"))
        for number, passage in enumerate(passages, 1):
            why = plain(f"  {passage.heading}, by {passage.matched_by}", "dim")
            out.print(plain(f"  {number}. {passage.page}", "cyan") + why)
            excerpt = plain(" ".join(passage.text.split()))
            out.print(Padding.indent(excerpt, 5), no_wrap=True, overflow="ellipsis")
        if not passages:
            out.print("  No page matches.")
