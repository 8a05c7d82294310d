"""What must not change the ranking, and what must not crash it."""

from dataclasses import replace
from datetime import timedelta
from functools import cache

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.simulation import SCENARIOS
from tests.support.simulation_telemetry import SIGNALS, Incident, rank, scope_for, simulate, table
from tests.support.tables import observe
from worker.checks.inputs.metrics import NOUNS
from worker.detect import frames
from worker.domain.evidence import Observation

scenarios = st.sampled_from(list(SCENARIOS))


@cache
def case_of(scenario):
    return simulate(scenario, 5, size=5, window=1200, rate=1, traces=150)


def outcome(case, rename=str):
    return {(rename(h.subject), h.fault, h.confidence, round(h.score, 3)) for h in case.rank()}


@cache
def expected(scenario):
    return outcome(case_of(scenario))


def changed(case, change, **fields):
    return replace(case, tables={signal: change(rows) for signal, rows in case.tables.items()}, **fields)


@given(scenarios, st.permutations("abcdefghijklmnopqrstuvwxyz"))
def test_renaming_services_and_metrics_changes_nothing(scenario, letters):
    case = case_of(scenario)
    names = {f"svc-{old}": f"{new}服务" for old, new in zip("abcdefghijklmnopqrstuvwxyz", letters, strict=True)}
    renamed = changed(
        case,
        lambda rows: rows.with_columns(
            pl.col("^(service|peer)$").str.replace_many(names), pl.col("^metric$").str.reverse()
        ),
        edges=[(names[caller], names[callee]) for caller, callee in case.edges],
        scope=scope_for(names[case.scope.subject]),
    )
    assert outcome(renamed, {new: old for old, new in names.items()}.get) == expected(scenario)


@given(scenarios, st.integers(0, 1000))
def test_shuffling_rows_changes_no_evidence(scenario, seed):
    case = case_of(scenario)
    assert changed(case, lambda rows: rows.sample(fraction=1, shuffle=True, seed=seed)).observe() == case.observe()


@given(scenarios, st.timedeltas(timedelta(days=-4000), timedelta(days=4000)))
def test_shifting_time_changes_nothing(scenario, shift):
    case = case_of(scenario)
    scope = scope_for(case.scope.subject, case.scope.end + shift)
    moved = changed(case, lambda rows: rows.with_columns(pl.col(pl.Datetime) + shift), scope=scope)
    assert outcome(moved) == expected(scenario)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_changing_units_changes_nothing(scenario):
    units = {"s": "ms", "ratio": "%", "cores": "millicores", "B": "MiB", "1/s": "1/min"}
    factors = {"s": 1e3, "ratio": 100.0, "cores": 1e3, "B": 2.0**-20, "1/s": 60.0}
    case = case_of(scenario)
    metrics = case.tables["metrics"].with_columns(
        pl.col("value") * pl.col("unit").replace_strict(factors, default=1.0), pl.col("unit").replace(units)
    )
    assert outcome(replace(case, tables=case.tables | {"metrics": metrics})) == expected(scenario)


@given(scenarios, st.permutations(range(4)))
def test_ranking_is_the_same_in_any_order_and_through_json(scenario, order):
    case = case_of(scenario)
    seen = case.observe()
    passed = [Observation.model_validate_json(seen[place].model_dump_json()) for place in order]
    assert rank(passed, case.scope) == rank(seen, case.scope)


@pytest.mark.parametrize("scenario", ["dead_callee", "errors"])
def test_batches_and_spans_delivered_twice_change_nothing(scenario, monkeypatch):
    case, whole = case_of(scenario), expected(scenario)
    monkeypatch.setattr(frames, "BATCH_ROWS", 200)
    twice = pl.concat([case.tables["traces"]] * 2)
    assert outcome(replace(case, tables=case.tables | {"traces": twice})) == whole


def assert_sound(signal, rows):
    case = Incident({signal: table(signal, pl.DataFrame(rows, infer_schema_length=None))}, [], scope_for("a"))
    seen = case.observe()
    evidence = Observation.model_validate_json(seen[0].model_dump_json()).findings
    assert all(0 < item.strength < 1.5 and item.subject in item.summary for item in evidence)
    hypotheses = rank(seen, case.scope)
    assert evidence or not hypotheses
    assert all(set(each.evidence_ids) <= {item.id for item in evidence} for each in hypotheses)


names = st.sampled_from(["a", "b", "c", "", None])
times = st.integers(-1500, 30)
values = st.one_of(st.none(), st.floats(), st.sampled_from([0.0, 1.0, 0.5, 1e-320, 1e29]))
units = st.sampled_from([None, "s", "%", "ratio", "1/s", "B", "furlongs"])
runs = st.lists(st.tuples(values, st.integers(1, 15)), max_size=6)


@pytest.mark.parametrize("kind", [*NOUNS, "unheard_of", None])
@given(st.lists(st.tuples(names, names, units, runs, st.sampled_from([0, 1, 15, 300])), max_size=4), runs)
def test_any_series_is_survived(kind, many, traffic):
    rows = [
        {"t": -place * every, "service": service, "kind": each, "unit": unit, "peer": peer, "value": value}
        for each, (service, peer, unit, levels, every) in [("traffic", ("a", None, "1/s", traffic, 15))]
        + [(kind, one) for one in many]
        for place, value in enumerate(level for level, length in levels for _ in range(length))
    ]
    assert_sound("metrics", rows)


span = st.fixed_dictionaries(
    {
        **dict.fromkeys(("span_id", "parent_id", "service", "operation", "peer"), names),
        "duration_us": st.sampled_from([None, -5, 0, 1000, 10**7, 2**62]),
        "error": st.sampled_from([None, True, False]),
    }
)


@given(st.lists(span, max_size=8), st.lists(span, max_size=8), times)
def test_traces_with_missing_parents_and_cycles_are_survived(before, after, onset):
    rows = [{**row, "t": t, "trace_id": str(t)} for t in range(-1500, 0, 30) for row in (before, after)[t > onset]]
    assert_sound("traces", rows)


line = st.fixed_dictionaries(
    {"service": names, "level": names, "message": st.one_of(st.none(), st.text(), st.just("ERROR {"))}
)


@given(st.lists(line, max_size=5), st.lists(line, max_size=5), times, st.booleans())
def test_any_log_lines_are_survived(before, after, onset, traced):
    rows = [
        {**row, "t": t, "trace_id": str(t) * traced} for t in range(-1500, 0, 30) for row in (before, after)[t > onset]
    ]
    assert_sound("logs", rows)


@pytest.mark.parametrize("signal", SIGNALS)
def test_an_empty_table_gives_no_evidence(signal):
    seen = observe(signal, table(signal, []), scope_for())
    assert (seen.findings, seen.entities, seen.checked[0]) == ([], {}, "0")
