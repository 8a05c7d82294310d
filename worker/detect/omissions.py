"""Steps that requests used to take and no longer do: a call, or a log line."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from worker.detect.frames import batches, groups
from worker.detect.shifts import MIN_EVENTS, Shift, share_shift
from worker.domain import polars as pl

PAIR = ["leader", "follower"]


def omissions(events: pl.DataFrame, pairs: pl.DataFrame) -> Iterator[tuple[int, int, Shift]]:
    """Followers that used to come with a leading event, with the share of the leader's traces that have them.

    `events` has the columns trace, leader and t; `pairs` has trace, leader and follower. Shares are
    of the traces that have the leader, so a change of load or of sampling does not move them.
    """
    led, followed = [], []
    for some_events, some_pairs in batches(events, pairs):
        leaders = some_events.group_by("leader", "trace").agg(pl.col("t").min())
        led.append(leaders.drop("trace"))
        followed.append(some_pairs.unique().join(leaders, on=["leader", "trace"]).drop("trace"))
    times = {leader: t for (leader,), t, _ in groups(pl.concat(led), ["leader"])}
    for (leader, follower), present, _ in groups(pl.concat(followed), PAIR):
        t = times[leader]
        if not MIN_EVENTS <= len(present) < len(t):
            continue
        # Of traces that began at the same instant, those with the follower go first.
        missing = np.ones(len(t))
        missing[t.searchsorted(present) + np.arange(len(present)) - present.searchsorted(present)] = 0
        if share := share_shift(t, missing):
            shift, usual = share.of_all(), 1 - share.before
            yield leader, follower, Shift(usual, 1 - shift.after, shift.onset, shift.strength * usual, shift.until)
