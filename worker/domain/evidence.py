"""What the checks find, and what the diagnosis makes of it."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, FiniteFloat, ValidationInfo, field_serializer, model_validator

from worker.domain.compatibility import OrNewer
from worker.domain.entities import Entity, Relation
from worker.domain.products import Address
from worker.domain.scope import SubjectKind

Signal = Literal["metrics", "traces", "logs", "changes"]
Confidence = Literal["high", "medium", "low"]
Edge = tuple[str, str]  # caller, callee

CONFIDENCE_ORDER: dict[Confidence, int] = {"low": 0, "medium": 1, "high": 2}
MAX_POINTS = 60
ALERTS = "alerts"  # the source of a finding that another alert is firing
SHOWN_DETAILS = ("namespace", "pod", "container", "node")
CURRENT = "current"  # the context in which to read findings that were written without their defaults
# Format 1 had these among a finding's details.
MOVED_DETAILS = {"step_s": "step_seconds", "caller": "caller", "version": "version", "trace_id": "trace_id"}


class Effect(StrEnum):
    """What a finding means for its entity. This is all that the ranker knows of a check."""

    SLOW = "slow"  # it takes longer to answer
    WAIT = "wait"  # calls to it lose time outside its own spans
    FAILING = "failing"  # it answers with errors
    UNANSWERED = "unanswered"  # calls to it do not arrive
    ABSENT = "absent"  # its metrics stopped
    SKIPS = "skips"  # it no longer makes a call
    SILENT = "silent"  # it no longer logs a line
    NEW_LINE = "new_line"  # it logs a line that it did not, or far more often
    CPU = "cpu"
    MEMORY = "memory"
    IO = "io"
    NETWORK = "network"  # of a node
    TRAFFIC = "traffic"
    RESTARTS = "restarts"
    SATURATION = "saturation"  # it has run short of something
    FULL = "full"  # it was near a limit all along
    CHANGE = "change"  # a deploy, or the like
    DOWN = "down"  # it does not serve, and this does not say why
    CRASH = "crash"  # it keeps ending, which the outage of a dependency may bring about
    BROKEN = "broken"  # it cannot work, for a reason of its own
    STALLED = "stalled"  # work piles up in it, which trouble in what it needs may bring about
    UNSEEN = "unseen"  # its exporter does not answer, which says nothing of it
    ALERTING = "alerting"  # another alert fires on it
    FORECAST = "forecast"  # it will run out or expire
    RESTATES = "restates"  # this is the alert's own expression
    NONE = "none"  # this may be cited, and is never ranked


MECHANISMS = (Effect.DOWN, Effect.CRASH, Effect.BROKEN, Effect.STALLED, Effect.UNSEEN)  # these say what is wrong


class ReplicaGroup(BaseModel):
    """Some of a service's replicas, which were compared with its others at the same moments."""

    names: list[str]  # the first few
    count: int
    total: int  # with the others
    apart: Annotated[Literal["version", "age", "node", "zone", ""], OrNewer] = ""  # what they have and the others lack
    started: AwareDatetime | None = None  # the first of them, if they are new
    node: str = ""  # where they all run, if that is one place
    zone: str = ""

    @property
    def are_a_release(self) -> bool:
        return self.apart in ("version", "age")


class Finding(BaseModel):
    """One observation about one entity, which a person can check. Reports list these as `evidence`."""

    id: str = ""  # the signal's initial and a number, such as "m3"; unique within a report
    signal: Annotated[Signal | Literal["cases", "state"], OrNewer] = "state"  # `state` needs no baseline
    subject: str
    subject_kind: Annotated[SubjectKind, OrNewer] = "service"
    check: str = ""
    symptom: str = ""
    effect: Annotated[Effect, OrNewer] = Effect.NONE
    fault: str = ""  # its name, if this turns out to be the cause
    name: str  # the series, edge, operation, log template or change
    peer: str | None = None  # the other end of a call
    caller: str | None = None  # who saw it, where it was measured on a call
    address: Address | None = None  # whom an error line is about, if not the service that logged it
    summary: str = ""  # one sentence that states the observation, with its subject and values
    before: FiniteFloat | None = None
    after: FiniteFloat | None = None
    unit: str | None = None  # of `before`, `after` and `points`; "share" is a fraction from 0 to 1
    rise: FiniteFloat | None = None  # in seconds or as a share of requests, if not `after` less `before`
    usual_latency: FiniteFloat | None = None  # the entity's, in seconds
    onset: AwareDatetime | None = None  # None if it is older than what was read
    until: AwareDatetime | None = None  # None while it still holds
    step_seconds: FiniteFloat = 0.0  # between samples: the true onset may lie this much earlier
    from_outside: bool = False  # nothing is known of the entity's processes: it may be a proxy, or a provider
    growing: bool = False
    seen_late: bool = False  # it shows the present, long after the alert
    doubt: str = ""  # why it cannot be certain, however well it fits; such a cause is never of high confidence
    strength: FiniteFloat = 0.0  # how sure times how large, about 0 to 1
    impact: FiniteFloat = 1.0  # the part of its strength that requests can feel
    nodes: list[str] = []  # those of the pods that it is about; "" stands for a pod that has none
    replicas: ReplicaGroup | None = None  # if it is about these alone
    part_of: str | None = None  # the id of the state that this rollout brought, or that this log tells of
    alert: str | None = None  # the fingerprint of the alert whose own expression this is
    rollout_known: bool = False  # if a rollout brought it, a finding that is `part_of` it says so
    version: str | None = None
    commit: str | None = None  # of a change: a link to it, or to the comparison
    trace_id: str | None = None  # an example
    sample: str | None = None  # a log line, or a change's description
    details: dict[str, str | FiniteFloat] = {}  # names and figures to show, and to fill steps with
    points: list[tuple[FiniteFloat, FiniteFloat]] = Field(default=[], max_length=MAX_POINTS)  # epoch seconds, value
    source: str = ""  # the backend, such as "prometheus"
    query: str = ""
    link: str | None = None

    @property
    def is_comparison(self) -> bool:
        """It says only that new replicas served beside old ones."""
        return self.replicas is not None and self.effect == Effect.NONE

    @property
    def names(self) -> dict[str, str]:
        """Those of its details that a reader needs: the rest fill in steps."""
        return {kind: str(self.details[kind]) for kind in SHOWN_DETAILS if self.details.get(kind)}

    @field_serializer("points", when_used="json")
    def _without_zeros(self, points: list[tuple[float, float]]) -> Any:
        return [(int(at) if at % 1 == 0 else at, int(y) if y % 1 == 0 and abs(y) < 2**53 else y) for at, y in points]

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, given: Any, info: ValidationInfo) -> Any:
        is_current = info.context == CURRENT or not isinstance(given, dict) or "check" in given
        if is_current or not isinstance(details := given.get("details"), dict):
            return given
        return {field: details[key] for key, field in MOVED_DETAILS.items() if key in details} | given


class Gap(BaseModel):
    """Something that the investigation could not look at."""

    source: str
    kind: Annotated[Literal["unconfigured", "failed", "empty", "partial", "rejected"], OrNewer]
    detail: str


class Call(BaseModel):
    """One request to a backend, for the audit trail."""

    source: str
    request: str
    seconds: float
    outcome: str  # "ok", or what went wrong


class Observation(BaseModel):
    """What a specialist made of one signal. `failed` means that every source of that signal failed."""

    signal: Signal
    status: Literal["ok", "empty", "failed", "unconfigured"] = "ok"
    findings: list[Finding] = []
    entities: dict[str, Entity] = {}  # everything that had data, in trouble or not
    relations: list[Relation] = []
    aliases: dict[str, str] = {}  # what an alert may call an entity, such as a node's address: its name here
    products: dict[str, str] = {}  # by entity: the server program that it is
    addresses: dict[str, list[str]] = {}  # by entity: the hosts that it runs on, some with a port
    covered: list[str] | None = None  # as NAMESPACE/NAME, where only a part of the estate was read
    passed_over: int = 0  # entities that no map rules out, and that were not read as others had changed more
    checked: str = ""  # such as "412 series of 11 services"
    gaps: list[Gap] = []
    calls: list[Call] = []


class Hop(BaseModel):
    """One relation on the way between an alert's subject and a cause: `source` depends on `target`."""

    source: str
    relation: str = "calls"
    target: str
    origin: str = "observed"  # how it was learnt


class Hypothesis(BaseModel):
    """A cause or, at low confidence, an alternative."""

    subject: str
    subject_kind: Annotated[SubjectKind, OrNewer] = "service"
    namespace: str = ""
    environment: str = ""
    fault: str
    title: str = ""  # such as "CPU pressure at cart"
    confidence: Annotated[Confidence, OrNewer]
    doubt: str = ""  # what keeps the confidence from being high
    found_by: str = "checks"  # or "model": then it is never high, and leads to no proposed action
    score: FiniteFloat = 0.0
    onset: AwareDatetime | None = None
    instances: list[str] = []  # where only some of its replicas are in trouble
    evidence_ids: list[str] = []  # for it: what names the fault, then the strongest first
    against_ids: list[str] = []  # evidence of other subjects that accounts for its symptoms
    explains_ids: list[str] = []  # symptoms of other subjects that it accounts for
    call_path: list[str] = []  # from the alert's subject to this one, where calls lead there
    route: list[Hop] = []  # of a cause: the relations that link it to the alert's subject


class ChangeVerdict(BaseModel):
    """A recent change, and whether it is to blame."""

    subject: str
    kind: str
    at: AwareDatetime
    version: str | None = None
    description: str | None = None
    link: str | None = None
    verdict: Annotated[Literal["blamed", "open", "cleared"], OrNewer]
    reason: str
    linked: bool = True  # whether anything ties its subject to the alert
    evidence_id: str


class Diagnosis(BaseModel):
    """The ids are those of findings, one for each entity."""

    hypotheses: list[Hypothesis] = []  # the causes, then the alternatives
    unexplained_ids: list[str] = []  # trouble on the way to the alert that no cause accounts for
    unrelated_ids: list[str] = []
    ended_ids: list[str] = []  # it was over before the symptom began
    old_ids: list[str] = []  # it was so long before the symptom began
    changes: list[ChangeVerdict] = []  # the blamed first
    meant: list[str] = []  # where nothing has the name that was asked about: the nearest names
    look_back: bool = False  # the trouble may have begun before what was read
    healthy: list[str] = []  # what the alert's subject calls, and was seen to be well
    findings: list[Finding] = []  # its own inferences, and the specialists' findings whose subject it has renamed

    @property
    def causes(self) -> list[Hypothesis]:
        return [hypothesis for hypothesis in self.hypotheses if hypothesis.confidence != "low"]
