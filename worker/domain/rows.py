"""Metrics and changes, as sources give them. They are few, so that a data frame would cost more than their analysis."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Samples(NamedTuple):
    """One series. With an `instance` or a `version` it is of some of the service's replicas, not of all."""

    service: str
    metric: str | None
    kind: str | None
    unit: str | None
    peer: str | None  # the callee of a per-edge series
    times: NDArray[np.float64]  # epoch seconds, in ascending order
    values: NDArray[np.float64]
    instance: str | None = None
    version: str | None = None
    node: str | None = None
    zone: str | None = None

    @property
    def key(self) -> tuple[str, ...]:
        replica = (self.instance, self.version, self.node, self.zone)
        return tuple([name or "" for name in (self.service, self.metric, self.kind, self.unit, self.peer, *replica)])


class ChangeRow(NamedTuple):
    time: datetime
    service: str
    kind: str | None = None  # deploy, rollback, restart, scale, config or event
    version: str | None = None
    description: str | None = None
    link: str | None = None  # to the commit

    @property
    def order(self) -> tuple[object, ...]:
        return self.time, *(text or "" for text in self[1:])
