"""Recorded faults, put into real Prometheus, Jaeger and OpenSearch, and investigated by a real worker."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tests.support.jaeger import JaegerServer
from tests.support.opensearch import OpenSearchServer
from tests.support.prometheus import PrometheusServer, selector
from tests.support.servers import shared
from tests.support.stack import Stack, command, lines
from tests.support.tables import as_frame
from worker.domain.triage import saved_scope
from worker.sources.recording import Recording

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]

FIRST_ALERT = datetime(2023, 2, 1, tzinfo=UTC)
APART = timedelta(hours=2)
SCRAPE_SECONDS = 60


class Incident:
    """A recording, moved to a time and an alert group of its own."""

    def __init__(self, path, number):
        recording = Recording(path)
        scope, at = saved_scope(recording.notification()), FIRST_ALERT + number * APART
        self.path, shift = path, at - scope.alert_at
        self.metrics = as_frame(recording.metrics(scope, []).table).with_columns(pl.col("time") + shift)
        self.spans = recording.spans(scope, []).table.with_columns(pl.col("start") + shift)
        self.logs = recording.logs(scope, []).table.with_columns(pl.col("time") + shift)
        # Recordings that overlap in time share traces.
        own_id = pl.lit(f"{number:02x}") + pl.col("trace_id").str.slice(2)
        self.spans, self.logs = (table.with_columns(trace_id=own_id) for table in (self.spans, self.logs))
        self.payload = json.loads((path / "alert.json").read_bytes()) | {"groupKey": path.name}
        for alert in self.payload["alerts"]:
            alert["startsAt"] = at.isoformat()


class Exported:
    """The recorded gauges as cAdvisor and OpenTelemetry would have exported them.

    A latency percentile stands in for the mean. The catalog has no place for network and system call rates, or for
    latency towards an unnamed peer, and the recordings do not name their hosts: those series are left out.
    """

    def __init__(self, incidents):
        metrics = pl.concat(incident.metrics for incident in incidents)
        self._wide = metrics.pivot("metric", index=["service", "time"], values="value").sort("service", "time")

    def text(self):
        def total(per_second):
            return (per_second.fill_null(0) * SCRAPE_SECONDS).cum_sum()

        memory, latency = pl.col("memory_mib") * 2**20, pl.col("server_latency_p90_s")
        requests = pl.when(latency.is_not_null()).then("requests_per_s")
        of_container = {
            "container_cpu_usage_seconds_total": total(pl.col("cpu_millicores") / 1000),
            "container_memory_working_set_bytes": memory,
            "container_spec_memory_limit_bytes": (memory / pl.col("memory_pct") * 100).round().fill_nan(0),
        }
        of_server = {
            "http_server_request_duration_seconds_count": total(requests),
            "http_server_request_duration_seconds_sum": total(requests * latency),
        }
        samples = []
        for (service,), rows in self._wide.group_by("service", maintain_order=True):
            container = {"job": "kubelet", "pod": f"{service}-6d5f7c9b8d-x2x4z", "container": service, "image": service}
            server = {"job": service, "http_response_status_code": 200}
            for labels, values in ((container, of_container), (server, of_server)):
                for name, value in values.items():
                    series, points = selector(name, labels), rows.select(pl.col("time").dt.epoch("s"), value=value)
                    samples += [f"{series} {number} {at}\n" for at, number in points.drop_nulls().iter_rows()]
        return "".join(samples) + "# EOF\n"


def first_faults(count):
    truths = sorted(shared("incidents", "nezha-trainticket").glob("*/truth.json"))
    return [truth.parent for truth in truths if json.loads(truth.read_bytes())["root_cause"]][:count]


def backends(servers, folder, incidents):
    """Starts and fills the three servers, and gives the settings that name them."""

    def logs():
        opensearch = servers.enter_context(OpenSearchServer(folder))
        opensearch.load(pl.concat(incident.logs for incident in incidents))
        return opensearch

    with ThreadPoolExecutor(1) as pool:
        opensearch = pool.submit(logs)
        prometheus = servers.enter_context(PrometheusServer(folder, history=Exported(incidents)))
        jaeger = servers.enter_context(JaegerServer(folder))
        for incident in incidents:
            jaeger.load(incident.spans)
        started = {"prometheus": prometheus, "jaeger": jaeger, "opensearch": opensearch.result()}
    patient = {"timeout_seconds": 60, "budget_seconds": 100}  # all of this shares the test machine's few cores
    return {
        f"sources__{name}__{key}": value
        for name, server in started.items()
        for key, value in {"url": server.url, **patient}.items()
    }


def top_suspect(report):
    return next((hypothesis["subject"] for hypothesis in report["hypotheses"]), None)


def test_real_backends_give_the_top_suspect_that_analyze_gives(tmp_path):
    incidents = [Incident(path, number) for number, path in enumerate(first_faults(10))]
    with ExitStack() as servers, ThreadPoolExecutor(1) as pool:
        analyzed = pool.submit(command, "analyze", "--json", *(incident.path for incident in incidents))
        stack = servers.enter_context(Stack(tmp_path, **backends(servers, tmp_path, incidents)))
        stack.worker(worker__concurrency=2)
        threads = []
        for incident in incidents:
            (file := tmp_path / "alert.json").write_text(json.dumps(incident.payload))
            (sent,) = lines(stack.run("send", file, "--json", program="sre-rca-producer"))
            threads.append(sent["thread_id"])
        live = [stack.result(thread_id, 120) for thread_id in threads]
        offline = lines(analyzed.result())

    pairs = {
        incident.path.name: (top_suspect(expected), top_suspect(report))
        for incident, expected, report in zip(incidents, offline, live, strict=True)
    }
    print(pairs)
    assert sum(expected == found is not None for expected, found in pairs.values()) >= 9, pairs
    assert [gap for report in live for gap in report["gaps"] if gap["kind"] in ("failed", "empty")] == []
    assert {item["source"] for report in live for item in report["evidence"]} == {"prometheus", "jaeger", "opensearch"}
