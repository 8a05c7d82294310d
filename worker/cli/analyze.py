"""`sre-rca analyze`: the workers' graph on recordings, with no server."""

from pathlib import Path
from typing import Annotated

import typer

from worker.cli.report_view import render
from worker.cli.terminal import JsonFlag, out, print_json
from worker.domain.errors import InputError, RetryableError
from worker.domain.triage import saved_alerts
from worker.settings import load_settings
from worker.startup import loading


def analyze(
    recordings: Annotated[list[Path], typer.Argument(help="Folders, each with an alert.json.", metavar="RECORDING")],
    as_json: JsonFlag = False,
) -> None:
    """Investigate recorded incidents. Needs no server."""
    with loading():
        from worker.graph.investigator import Investigator, opening
        from worker.runtime.offline import offline_services, with_recording
        from worker.sources.recording import Recording

        services, investigator = offline_services(load_settings()), Investigator()
    opened = [Recording(path) for path in recordings]
    alerts = [saved_alerts(recording.notification()) for recording in opened]  # a wrong path fails before any work
    for path, recording, firing in zip(recordings, opened, alerts, strict=True):
        try:
            report = investigator.run(opening(path.resolve().name, firing), with_recording(services, recording))
        except RetryableError as error:
            raise InputError(f"{path}: {error}") from error
        if as_json:
            print_json(report.model_dump(mode="json"))
        else:
            out.print(render(report))
