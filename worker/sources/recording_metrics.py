"""Between a recording's table of metrics, which has a row for each sample, and the series that the checks read."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from worker.detect.frames import groups
from worker.domain.rows import Samples
from worker.domain.tables import METRICS, REPLICA_COLUMNS, TIME
from worker.sources.releases import Sighting

NAMES = ("service", "metric", "kind", "unit", "peer")


def series_in(table: pl.DataFrame) -> list[Samples]:
    keys = [*NAMES, *(name for name in REPLICA_COLUMNS if name in table.columns)]
    rows = table.filter(pl.col("service") != "", pl.col("time").is_not_null())
    rows = rows.with_columns(t=pl.col("time").dt.epoch("us"), value=pl.when(pl.col("value").is_finite()).then("value"))
    return [
        Samples(times=microseconds / 1e6, values=values, **dict(zip(keys, key, strict=True)))
        for key, microseconds, values in groups(rows, keys, "value")
    ]


def sightings_in(series: Sequence[Samples]) -> list[Sighting]:
    return [Sighting(one.service, one.version, one.times) for one in series if one.version]


def metrics_table(series: Sequence[Samples]) -> pl.DataFrame:
    if not series:
        return METRICS.to_frame()
    more = REPLICA_COLUMNS if any(one.instance or one.version for one in series) else ()
    names = pl.DataFrame([pl.Series(name, [getattr(one, name) for one in series], pl.String) for name in NAMES + more])
    rows = names[np.repeat(np.arange(len(series)), [len(one.times) for one in series])]
    times = pl.Series((np.concatenate([one.times for one in series]) * 1e6).round().astype(np.int64)).cast(TIME)
    return rows.with_columns(time=times, value=np.concatenate([one.values for one in series])).select(*METRICS, *more)
