import json
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support.simulation_telemetry import ALERT_AT, rank, scope_for, simulate
from tests.support.tables import as_frame
from worker.checks.run import observe
from worker.domain.errors import InputError, SourceError
from worker.domain.tables import SPANS
from worker.domain.triage import saved_scope
from worker.sources import recording_sample
from worker.sources.recording import Recording

SCOPE = scope_for()


@pytest.fixture(scope="module")
def case():
    return simulate("bad_deploy", 0, size=4, window=1200, rate=1, span_errors=True)


@pytest.fixture
def folder(case, tmp_path):
    return case.save(tmp_path / "incident [1]")


def test_a_recording_gives_back_what_was_saved(case, folder):
    recording, audit = Recording(folder), []
    assert recording.signals == {"metrics", "traces", "logs", "changes"}
    scope = saved_scope(recording.notification())
    assert (scope.subject, scope.end) == (case.scope.subject, ALERT_AT)
    for signal, read in (("metrics", recording.metrics), ("changes", recording.changes)):
        reading = read(scope, audit)
        assert_frame_equal(as_frame(reading.table, signal), case.tables[signal], check_row_order=False)
        assert reading.edges == case.edges
    assert [(call.request, call.outcome) for call in audit] == [
        ("read metrics.parquet", "ok"),
        ("read changes.json", "ok"),
    ]


def test_a_missing_file_is_an_empty_table(folder):
    (folder / "spans.parquet").unlink()
    recording = Recording(folder)
    assert "traces" not in recording.signals
    assert_frame_equal(recording.spans(SCOPE, []).table, SPANS.to_frame())


def test_rows_end_with_the_scope_but_begin_with_the_recording(folder):
    end = ALERT_AT - timedelta(minutes=5)
    scope = SCOPE.model_copy(update={"start": end - timedelta(minutes=1), "end": end})
    times = as_frame(Recording(folder).metrics(scope, []).table)["time"]
    assert times.max() == end
    assert times.min() < scope.start


@pytest.mark.parametrize("days", [-1, 1])
def test_a_scope_outside_the_recording_gets_a_gap_that_says_what_it_covers(folder, days):
    reading = Recording(folder).metrics(scope_for(end=ALERT_AT + timedelta(days=days)), [])
    assert len(reading.table) == 0
    assert "to 2026-03-01 12:00:00 UTC" in reading.gaps[0].detail


@pytest.mark.parametrize(
    "rewrite",
    [
        pl.col("start").dt.cast_time_unit("ns"),
        pl.col("start").dt.replace_time_zone(None),
        pl.col("start").dt.convert_time_zone("Asia/Tokyo"),
        pl.col("start").dt.convert_time_zone("Asia/Tokyo").dt.to_string("iso:strict"),
        pl.col(pl.String).cast(pl.Categorical),
        pl.col("duration_us").cast(pl.Float64),
        pl.col("span_id", "parent_id").cast(pl.Float64),
        pl.col("parent_id").fill_null(""),
        pl.col("error").cast(pl.Int8),
        pl.col("error").cast(pl.String),
        pl.lit(1).alias("a column of their own"),
    ],
    ids=str,
)
def test_other_column_types_load_the_same(folder, rewrite):
    clean = Recording(folder).spans(SCOPE, []).table
    clean.with_columns(rewrite).write_parquet(folder / "spans.parquet")
    assert_frame_equal(Recording(folder).spans(SCOPE, []).table, clean)


@pytest.mark.parametrize("peer", [[], [pl.lit(None).alias("peer")], [pl.lit(float("nan")).alias("peer")]])
def test_an_optional_column_may_be_absent_or_empty(case, folder, peer):
    case.tables["metrics"].drop("peer").with_columns(peer).write_parquet(folder / "metrics.parquet")
    assert_frame_equal(
        as_frame(Recording(folder).metrics(SCOPE, []).table), case.tables["metrics"], check_row_order=False
    )


def test_json_files_may_have_a_bom_and_changes_may_be_a_bare_list(folder):
    changes = [{"time": "2026-03-01T20:55:00+09:00", "service": "api", "version": 7}]
    (folder / "changes.json").write_text(json.dumps(changes), "utf-8-sig")
    for name in ("alert.json", "topology.json"):
        (folder / name).write_text((folder / name).read_text(), "utf-8-sig")
    recording = Recording(folder)
    reading = recording.changes(saved_scope(recording.notification()), [])
    assert reading.table == [(ALERT_AT - timedelta(minutes=5), "api", "deploy", "7", None, None)]


@pytest.mark.parametrize(
    ("file", "content", "read", "message"),
    [
        ("logs.parquet", "not parquet", "logs", "cannot read logs.parquet"),
        ("logs.parquet", "", "logs", "cannot read logs.parquet"),
        ("changes.json", "{", "changes", "cannot read changes.json"),
        ("changes.json", '[{"time": "soon", "service": "a"}]', "changes", r"changes.json: changes\[0\].time"),
        ("topology.json", '{"edges": [{"caller": "a"}]}', "metrics", r"topology.json: edges\[0\].callee"),
    ],
)
def test_a_corrupt_file_is_a_source_error_that_names_it(folder, file, content, read, message):
    (folder / file).write_text(content)
    audit = []
    with pytest.raises(SourceError, match=message):
        getattr(Recording(folder), read)(SCOPE, audit)
    assert file in audit[0].outcome


@pytest.mark.parametrize(
    ("rewrite", "message"),
    [
        (lambda rows: rows.drop("kind"), "metrics.parquet has no column kind"),
        (lambda rows: rows.with_columns(pl.col("time").dt.epoch("s")), "column time holds numbers"),
        (lambda rows: rows.with_columns(value=pl.lit("high")), "metrics.parquet.*value"),
    ],
)
def test_a_wrong_column_is_named(case, folder, rewrite, message):
    rewrite(case.tables["metrics"]).write_parquet(folder / "metrics.parquet")
    with pytest.raises(SourceError, match=message):
        Recording(folder).metrics(SCOPE, [])


def test_a_bad_or_missing_alert_is_an_input_error(folder):
    (folder / "alert.json").write_text("{}")
    with pytest.raises(InputError, match=r"alert\.json: alerts"):
        Recording(folder).notification()
    (folder / "alert.json").unlink()
    with pytest.raises(InputError, match=r"alert\.json: No such file"):
        Recording(folder).notification()


def test_a_large_recording_is_sampled_by_whole_requests_and_keeps_its_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(recording_sample, "MOST_BYTES", 3e6)
    incident = simulate("errors", 1, traces=4000, span_errors=True, log_trace_ids=True)
    spans, logs = incident.tables["traces"], incident.tables["logs"]
    quiet = logs.head(20).with_columns(service=pl.lit("quiet"), trace_id=pl.lit(None, pl.String))
    spans.write_parquet(tmp_path / "spans.parquet")
    pl.concat([logs, quiet]).write_parquet(tmp_path / "logs.parquet")
    recording, given = Recording(tmp_path), spans["trace_id"].unique().sort().head(5)
    for trace_id in given:
        assert (
            trace_id in recording.spans(incident.scope.model_copy(update={"trace_id": trace_id}), []).table["trace_id"]
        )

    traces, lines = recording.spans(incident.scope, []), recording.logs(incident.scope, [])
    assert ["were sampled" in gap.detail for gap in (*traces.gaps, *lines.gaps)] == [True, True]
    assert max(len(traces.table), len(lines.table)) < 8000 < min(len(spans), len(logs))
    assert len(
        spans.join(traces.table, on="trace_id", how="semi").filter(pl.col("start") <= incident.scope.end)
    ) == len(traces.table)
    assert len(lines.table.filter(service="quiet")) == 20
    seen = [observe("traces", traces.table, incident.scope), observe("logs", lines.table, incident.scope)]
    assert rank(seen, incident.scope)[0].subject == incident.culprit
