"""Scoring the ranking on labelled recordings. This is the only code that reads truth.json."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ValidationError

from worker.detect.baseline import ALARM_Z, max_z_scores
from worker.domain.errors import InputError, RetryableError, SourceError, describe_invalid
from worker.domain.evidence import Confidence, Hypothesis
from worker.domain.triage import saved_alerts
from worker.graph.investigator import Investigator, opening
from worker.graph.services import Services
from worker.knowledge.recall import Memory
from worker.runtime.offline import with_recording
from worker.sources.base import Sources
from worker.sources.recording import Recording
from worker.sources.recording_metrics import metrics_table


class Truth(BaseModel):
    root_cause: str | None  # None in a quiet period
    fault: str | None = None


class Case(BaseModel):
    """One recording's label, and what the ranking and the baseline made of it."""

    recording: str
    data_set: str
    root_cause: str | None
    fault: str | None
    place: int | None = None  # of the root cause among the hypotheses, from 1
    named: str | None = None
    named_fault: str | None = None
    confidence: Confidence | None = None
    baseline_place: int | None = None
    baseline_alarm: bool = False
    error: str | None = None  # why it could not be analysed

    @property
    def diagnosed(self) -> bool:
        return self.confidence in ("high", "medium")

    @property
    def missed(self) -> bool:
        return bool(self.error) or (self.place != 1 if self.root_cause else self.diagnosed)


class Tally(BaseModel):
    count: int
    of: int


class Score(BaseModel):
    top1: Tally
    top3: Tally
    fault_kind: Tally  # right, of the top-1 hits that have a labelled kind
    precision: dict[Confidence, Tally]  # top-1 hits, of the faults ranked with that confidence
    false_alarms: Tally  # diagnosed, of the quiet periods
    baseline_top1: Tally
    baseline_top3: Tally
    baseline_false_alarms: Tally


class Evaluation(BaseModel):
    data_sets: dict[str, Score]
    all: Score
    misses: list[Case]


def labelled_recordings(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if not (found := sorted(file.parent for file in folder.rglob("truth.json"))):
        raise InputError(f"{folder} holds no labelled recording: a folder with an alert.json and a truth.json")
    return found


def read_truth(path: Path) -> Truth:
    file = path / "truth.json"
    try:
        return Truth.model_validate_json(file.read_text("utf-8-sig"))
    except ValidationError as error:
        raise InputError(f"{file}: {describe_invalid(error)}") from error
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {file}: {error}") from error


def judge(path: Path, folder: Path) -> Case:
    """A recording that cannot be read counts as a miss, so that the rest are still scored."""
    truth = read_truth(path)
    case = Case(
        recording=str(path),
        data_set=str(path.parent.relative_to(folder)) if folder in path.parent.parents else folder.resolve().name,
        root_cause=truth.root_cause,
        fault=truth.fault,
    )
    try:
        hypotheses, z_scores = _rankings(Recording(path))
    except (InputError, RetryableError) as error:
        case.error = str(error)
        return case
    if hypotheses:
        case.named, case.named_fault = hypotheses[0].subject, hypotheses[0].fault
        case.confidence = hypotheses[0].confidence
    case.place = _place(truth.root_cause, [hypothesis.subject for hypothesis in hypotheses])
    case.baseline_place = _place(truth.root_cause, [service for service, _ in z_scores])
    case.baseline_alarm = any(z > ALARM_Z for _, z in z_scores)
    return case


def summarise(cases: Sequence[Case]) -> Evaluation:
    names = sorted({case.data_set for case in cases})
    return Evaluation(
        data_sets={name: _score([case for case in cases if case.data_set == name]) for name in names},
        all=_score(cases),
        misses=[case for case in cases if case.missed],
    )


def _rankings(recording: Recording) -> tuple[list[Hypothesis], list[tuple[str, float]]]:
    """By the workers' own graph, with no model, memory or setting of the user's, so that figures can be compared."""
    services = with_recording(Services(sources=lambda _: Sources(), memory=Memory.empty()), recording)
    report = _investigator().run(opening("eval", saved_alerts(recording.notification())), services)
    if failed := [gap.detail for gap in report.gaps if gap.kind == "failed"]:
        raise SourceError(failed[0])
    return report.hypotheses, max_z_scores(metrics_table(recording.metrics(report.scope, []).table), report.scope)


@cache
def _investigator() -> Investigator:
    return Investigator()


def _place(subject: str | None, ranking: list[str]) -> int | None:
    return ranking.index(subject) + 1 if subject and subject in ranking else None


def _tally(outcomes: list[bool]) -> Tally:
    return Tally(count=sum(outcomes), of=len(outcomes))


def _score(cases: Sequence[Case]) -> Score:
    faults, quiet = [case for case in cases if case.root_cause], [case for case in cases if not case.root_cause]
    return Score(
        top1=_tally([case.place == 1 for case in faults]),
        top3=_tally([case.place in (1, 2, 3) for case in faults]),
        fault_kind=_tally([case.named_fault == case.fault for case in faults if case.place == 1 and case.fault]),
        precision={
            level: _tally([case.place == 1 for case in faults if case.confidence == level])
            for level in get_args(Confidence)
        },
        false_alarms=_tally([case.diagnosed for case in quiet]),
        baseline_top1=_tally([case.baseline_place == 1 for case in faults]),
        baseline_top3=_tally([case.baseline_place in (1, 2, 3) for case in faults]),
        baseline_false_alarms=_tally([case.baseline_alarm for case in quiet]),
    )
