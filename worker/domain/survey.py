"""What is read without a baseline: the state of objects, and the series of the alert's own expression."""

from typing import Annotated, Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, Field, FiniteFloat, GetPydanticSchema
from pydantic_core import core_schema

from worker.domain.entities import Entity
from worker.domain.evidence import Call, Gap
from worker.domain.objects import Objects, Placement, Rollout

StateKind = Literal[
    "node_down",
    "node_pressure",
    "missing_config",
    "bad_image",
    "out_of_memory",
    "crash",
    "job_failed",
    "unschedulable",
    "not_created",
    "not_mounted",
    "evicted",
    "failing_probe",
    "not_ready",
    "stuck_rollout",
    "scaled_to_zero",
    "target_down",
    "other",
]
Shape = Literal["level", "filling", "expiring", "absent"]

OF_NODES = ("node_down", "node_pressure")
EXITS = ("out_of_memory", "crash", "job_failed")  # these leave a log
# Why the kubelet says that a container waits.
WAITING: dict[str, StateKind] = {
    **dict.fromkeys(("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"), "bad_image"),
    **dict.fromkeys(("CrashLoopBackOff", "RunContainerError", "CreateContainerError"), "crash"),
    "CreateContainerConfigError": "missing_config",
}
# A node's conditions that are bad when true. Some distributions add harmless ones.
PRESSURES = r".*Pressure|NetworkUnavailable|KernelDeadlock|ReadonlyFilesystem"


class ObjectState(Placement):
    """Something that is wrong with an object, as metrics report it or a check finds it. Its free text is masked."""

    kind: StateKind = "other"
    since: AwareDatetime | None = None  # None if it is older than what was read
    intermittent: bool = False
    container: str = ""
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    restarts: int = 0
    memory_limit: str = ""
    image: str = ""
    addresses: list[str] = []  # of a node or a scrape target
    rollout: Rollout | None = None
    restarted: bool = False  # so the log that matters is the previous container's
    ready: bool = False  # the pod serves again, and `since` is its last exit
    recovered: bool = False  # it has got past what made it exit
    short: bool = False  # fewer pods of the workload are ready than it wants
    serving: bool | None = None  # whether any pod of the workload is ready; None if that is not known
    log: str = ""
    seen_at: AwareDatetime | None = None  # set by a source that can only show the present
    source: str = ""
    query: str = ""
    link: str | None = None


class LogOf(NamedTuple):
    namespace: str
    pod: str
    container: str
    previous: bool = False
    recent: bool = False  # only of the last minutes: what a pod that serves said before is over


class AlertSeries(BaseModel):
    """One series of the alert's expression."""

    labels: dict[str, str]
    shape: Shape
    name: str  # of what is measured
    unit: str | None = None
    points: list[tuple[FiniteFloat, FiniteFloat]] = []  # epoch seconds, value
    start: AwareDatetime  # of what was read
    crossed: AwareDatetime | None = None  # when the rule's condition last began to hold
    comparison: str = ""
    threshold: FiniteFloat | None = None
    threshold_name: str = ""  # where it is a metric
    limit: FiniteFloat | None = None  # the value at which what fills is full
    operands: dict[str, FiniteFloat] = {}  # the last value of each metric that goes into it
    last_seen: AwareDatetime | None = None  # of what is absent
    crossing: int = 0  # how many series of the rule meet its condition
    source: str
    query: str
    link: str | None = None


class Firing(BaseModel):
    """An alert, as evidence for others."""

    thread_id: str
    fingerprint: str
    name: str
    subject: Entity
    starts_at: AwareDatetime
    ends_at: AwareDatetime | None = None


# The models of Kubernetes's objects are then built only where there is a cluster.
ON_USE = GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(Objects.model_validate))


class Survey(BaseModel, populate_by_name=True, defer_build=True):
    """The aliases are the keys of a recording's facts.json."""

    states: list[ObjectState] = Field([], alias="troubles")
    pods: list[Placement] = Field([], alias="tenants")  # where metrics say that pods run
    objects: list[Annotated[Objects, ON_USE]] = []  # of each source that has them
    logs: list[tuple[LogOf, str]] = []  # the last lines, masked
    series: list[AlertSeries] = Field([], alias="courses")
    gaps: list[Gap] = []
    calls: list[Call] = []

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(**{name: getattr(self, name) + getattr(other, name) for name in Survey.model_fields})

    @property
    def found(self) -> bool:
        return bool(self.states or self.objects or self.series)


def own_series(found: list[AlertSeries], labels: dict[str, str]) -> AlertSeries | None:
    """The alert's own. An alert has all the labels of its series, and its rule may add or overwrite a severity."""
    agreeing = [series for series in found if agree(series.labels, labels)]
    return max(agreeing, key=lambda series: len(series.labels.keys() & labels.keys()), default=None)


def agree(series: dict[str, str], labels: dict[str, str]) -> bool:
    return all(labels.get(name, value) == value for name, value in series.items() if name != "severity")
