"""`sre-rca eval --model`: how the configured model fares in the whole graph."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

from pydantic import BaseModel

from worker.cli.scoring import Tally, read_truth
from worker.domain.errors import InputError, RetryableError
from worker.domain.report import Report
from worker.domain.triage import saved_alerts
from worker.graph.investigator import Investigator, opening
from worker.graph.services import Meter
from worker.runtime.offline import offline_services, with_recording
from worker.settings import Settings
from worker.sources.recording import Recording

PROBLEMS_SHOWN = 10


class ModelScore(BaseModel):
    name: str
    passed: Tally  # conclusions that were published, of the investigations that asked the model
    passed_at_once: Tally
    top1: Tally  # with the model's research
    median_input_tokens: float
    median_output_tokens: float
    median_seconds: float
    total_tokens: int
    problems: dict[str, int]  # the commonest objections of the critic, and failures

    def lines(self) -> Iterator[str]:
        yield f"Conclusions that passed the critic: {self.passed.count}/{self.passed.of}"
        yield f"At the first try: {self.passed_at_once.count}/{self.passed_at_once.of}"
        yield f"Top-1 after its research: {self.top1.count}/{self.top1.of}"
        yield (
            f"Median investigation: {self.median_input_tokens:,.0f} tokens in, {self.median_output_tokens:,.0f} out, "
            f"{self.median_seconds:.1f} s; {self.total_tokens:,} tokens in all"
        )
        yield from (f"{count:>4} × {problem}" for problem, count in self.problems.items())


class _Objections(Meter):
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def critic_ruled(self, verdict: str, problems: Sequence[str]) -> None:
        self.counts.update(problems)


def score_model(paths: Iterable[Path], settings: Settings) -> ModelScore:
    objections, investigator = _Objections(), Investigator()
    services = replace(offline_services(settings), meter=objections)
    if not services.model:
        raise InputError("--model needs a model: set SRE_RCA_LLM__BASE_URL and SRE_RCA_LLM__MODEL")
    reports: list[Report] = []
    hits: list[bool] = []
    with closing(services.model):
        for path in paths:
            named = None
            try:
                recording = Recording(path)
                start = opening(path.name, saved_alerts(recording.notification()))
                reports.append(report := investigator.run(start, with_recording(services, recording)))
                named = report.hypotheses[0].subject if report.hypotheses else None
            except (InputError, RetryableError):
                pass  # a miss, which the ranking's score names
            if cause := read_truth(path).root_cause:
                hits.append(named == cause)
    uses = [report.model for report in reports if report.model]
    passed = [report for report in reports if report.model and report.model.wrote]
    objections.counts.update(gap.detail for report in reports for gap in report.gaps if gap.source == "model")
    return ModelScore(
        name=services.model.settings.model,
        passed=Tally(count=len(passed), of=len(uses)),
        passed_at_once=Tally(count=sum(not r.critique.retries for r in passed if r.critique), of=len(uses)),
        top1=Tally(count=sum(hits), of=len(hits)),
        median_input_tokens=median([use.input_tokens for use in uses] or [0]),
        median_output_tokens=median([use.output_tokens for use in uses] or [0]),
        median_seconds=median([use.seconds for use in uses] or [0]),
        total_tokens=sum(use.input_tokens + use.output_tokens for use in uses),
        problems=dict(objections.counts.most_common(PROBLEMS_SHOWN)),
    )
