"""The report that a thread ends in, and its parts."""

from functools import cache
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, model_validator

from worker.domain.alerts import Alert
from worker.domain.compatibility import OrNewer
from worker.domain.evidence import Call, ChangeVerdict, Confidence, Edge, Finding, Gap, Hypothesis
from worker.domain.feedback import Feedback as Feedback
from worker.domain.scope import Scope

SCHEMA_VERSION = 1
MAX_NEIGHBOURS = 60
UNKNOWN_FAULT = "unknown"  # of a cause that a person named without one
# The fields of evidence that a reader of the stream can count on. Of the others, most apply to few findings.
ALWAYS_GIVEN = {
    *("id", "signal", "subject", "subject_kind", "check", "symptom", "name", "peer", "summary", "before", "after"),
    *("unit", "onset", "strength", "sample", "details", "points", "source", "query", "link"),
}


class Claim(BaseModel):
    """What a piece of evidence shows of an entity. Code words `text` from the rest."""

    text: str
    evidence_ids: list[str]
    entity: str = ""
    # A model's reading of the evidence, which the critic holds against it.
    trend: str = ""  # "rose" or "fell"
    value: str = ""
    since: str = ""  # HH:MM, in UTC
    quote: str = ""
    remark: str = ""  # in its own words


class Conclusion(BaseModel):
    """The synthesizer's answer. `subject`, `fault` and `confidence` are None when it names no cause."""

    author: Literal["template", "model"] = "template"
    discovered: bool = False  # the cause is not the computed one
    subject: str | None = None
    fault: str | None = None
    confidence: Confidence | None = None
    summary: str
    reason: str = ""  # the part of the summary that is in a model's own words
    claims: list[Claim] = []
    recommended_actions: list[str] = []
    possible_causes: list[Claim] = []  # a model's other ideas
    answer: list[Claim] = []  # to the user's question

    @property
    def statements(self) -> list[Claim]:
        return [*self.claims, *self.possible_causes, *self.answer]


class Passage(BaseModel):
    """A part of a runbook."""

    page: str  # relative to the runbook folder
    title: str
    heading: str
    text: str
    matched_by: Annotated[Literal["name", "url", "text"], OrNewer]
    score: float = 0.0


class SimilarCase(BaseModel):
    """An earlier investigation that resembles this one."""

    thread_id: str
    at: AwareDatetime
    alertname: str
    subject: str  # the cause
    fault: str
    summary: str
    similarity: float  # 0 to 1
    resemblance: float = 0.0  # of the evidence alone; 0 where there is none to compare
    confirmed: bool = False  # by a person
    note: str = ""


class Step(BaseModel):
    """One run of a node."""

    node: str
    started_at: AwareDatetime
    seconds: float


class Critique(BaseModel):
    """The critic's last word on the conclusion."""

    passed: bool
    retries: int
    problems: list[str] = []


class ModelCall(BaseModel):
    """One request to the language model."""

    model: str
    purpose: str  # plan, write, answer or review
    seconds: float
    outcome: str  # "ok", or what went wrong
    input_tokens: int
    output_tokens: int
    estimated: bool = False  # the server gave no count

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class ModelUse(BaseModel):
    """What the language model cost, and which of the report's fields hold its words."""

    name: str
    calls: int
    input_tokens: int
    output_tokens: int
    estimated: bool = False
    seconds: float
    wrote: list[str] = []  # such as "claims" and "recommended_actions[0]"


class AlertAnswer(BaseModel):
    """The diagnosis of one of a thread's alerts, other than the leading one."""

    fingerprint: str
    alertname: str
    subject: str | None
    summary: str = ""
    cause: str | None = None
    fault: str | None = None
    confidence: Annotated[Confidence, OrNewer] | None = None


class Neighbour(BaseModel):
    """An entity that the investigation saw, and how it stands to the alert's subject."""

    name: str
    kind: str = "service"
    namespace: str = ""
    link: str = "unknown"  # subject, dependency, caller, unknown, off_the_map or unrelated


class FollowUp(BaseModel):
    """A question on a finished report, with its answer."""

    question: str
    by: str
    at: AwareDatetime
    answer: list[Claim] = []
    evidence: list[Finding] = []  # what the answer cites, and more of what was read for it
    model: ModelUse | None = None
    gaps: list[Gap] = []
    audit: list[Call] = []


class Report(BaseModel):
    schema_version: int = SCHEMA_VERSION
    thread_id: str
    status: Annotated[Literal["diagnosed", "inconclusive", "skipped"], OrNewer]
    summary_for_human: str
    hypotheses: list[Hypothesis] = []
    claims: list[Claim] = []
    unexplained: list[Claim] = []  # trouble on the way to the alert that no cause accounts for
    changes: list[ChangeVerdict] = []  # every recent one, the blamed first
    ruled_out: list[Claim] = []
    also_seen: list[Claim] = []  # trouble that nothing links to the alert
    alert_answers: list[AlertAnswer] = []
    possible_causes: list[Claim] = []
    question: str | None = None
    answer: list[Claim] = []
    model: ModelUse | None = None  # None if no model was asked
    recommended_actions: list[str] = []
    evidence: list[Finding] = []
    gaps: list[Gap] = []
    checked: list[str] = []
    notes: list[str] = []  # facts about the alert itself, such as how long it has fired
    runbooks: list[Passage] = []
    similar_cases: list[SimilarCase] = []
    critique: Critique | None = None
    scope: Scope
    alerts: list[Alert] = []  # the leading one first, and at most 20
    alert_count: int = 0
    incident_id: str | None = None  # shared by the threads that reached the same cause close in time
    follows: str | None = None  # the group's previous thread
    neighbours: list[Neighbour] = []  # the nearest first
    edges: list[Edge] = []
    audit: list[Call] = []
    path: list[Step] = []

    def compact_json(self) -> str:
        """For Redis: without the fields of evidence and neighbours that only have their default."""
        unused = {
            "evidence": {n: _at_default(item) - ALWAYS_GIVEN for n, item in enumerate(self.evidence)},
            "neighbours": {n: _at_default(each) for n, each in enumerate(self.neighbours)},
        }
        return self.model_dump_json(exclude=unused)

    @model_validator(mode="after")
    def _from_format_1(self) -> Self:
        """Its hypotheses had no namespace of their own."""
        for each in self.hypotheses:
            if "namespace" not in each.model_fields_set and each.subject_kind not in ("node", "cluster"):
                seen_in = (item.details.get("namespace") for item in self.evidence if item.id in each.evidence_ids[:1])
                each.namespace = each.subject.rpartition("/")[0] or str(
                    next(seen_in, None) or self.scope.namespace or ""
                )
        return self


def _at_default(part: BaseModel) -> set[str]:
    values = vars(part)
    return {name for name, default in _defaults(type(part)) if values[name] == default}


@cache
def _defaults(kind: type[BaseModel]) -> list[tuple[str, object]]:
    return [(name, field.default) for name, field in kind.model_fields.items()]
