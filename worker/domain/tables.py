"""The columns of a recording's files. Sources give spans and logs in the same tables."""

import polars as pl

TIME = pl.Datetime("us", "UTC")

# `peer` names the callee of a per-edge series.
METRICS = pl.Schema(
    {
        "time": TIME,
        "service": pl.String(),
        "metric": pl.String(),
        "kind": pl.String(),
        "unit": pl.String(),
        "peer": pl.String(),
        "value": pl.Float64(),
    }
)
# A table of metrics may also have any of these. A row with a value in the first two is of some replicas, not of all.
REPLICA_COLUMNS = ("instance", "version", "node", "zone")
LOGS = pl.Schema(
    {"time": TIME, "service": pl.String(), "message": pl.String(), "trace_id": pl.String(), "level": pl.String()}
)
# `peer` names what a client span called, where its attributes say so.
SPANS = pl.Schema(
    {
        "trace_id": pl.String(),
        "span_id": pl.String(),
        "parent_id": pl.String(),
        "service": pl.String(),
        "operation": pl.String(),
        "start": TIME,
        "duration_us": pl.Int64(),
        "error": pl.Boolean(),
        "peer": pl.String(),
    }
)
# `kind` is deploy, rollback, restart, scale, config or event. `link` leads to the commit.
CHANGES = pl.Schema({"time": TIME} | dict.fromkeys(("service", "kind", "version", "description", "link"), pl.String()))
