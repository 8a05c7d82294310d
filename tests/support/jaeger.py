"""A real Jaeger. This version has no OTLP receiver, so spans go in as Zipkin's JSON."""

import os

import httpx2
import polars as pl

from tests.support.servers import Process, free_port, program, wait_for

BATCH = 5000  # spans a request
OTHER_PORTS = (
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
)


class JaegerServer(Process):
    """`url` is the query API, `zipkin_url` the address to post spans to."""

    def __init__(self, folder):
        numbers = set()
        while len(numbers) < len(OTHER_PORTS) + 2:
            numbers.add(free_port())
        flags = ("query.http-server.host-port", "collector.zipkin.host-port", *OTHER_PORTS)
        at = {flag: f"127.0.0.1:{number}" for flag, number in zip(flags, numbers, strict=True)}
        at["reporter.grpc.host-port"] = at["collector.grpc-server.host-port"]
        command = [program("jaeger-all-in-one"), *(f"--{flag}={address}" for flag, address in at.items())]
        command += ["--collector.queue-size=1000000", "--collector.num-workers=2", "--log-level=warn"]
        self.url = f"http://{at['query.http-server.host-port']}"
        self.zipkin_url = f"http://{at['collector.zipkin.host-port']}/api/v2/spans"
        self._metrics_url = f"http://{at['admin.http.host-port']}/metrics"
        env = {"PATH": os.environ["PATH"], "JAEGER_DISABLED": "true"}
        super().__init__(command, folder / "jaeger.log", env=env, port=httpx2.URL(self.url).port)

    def ready(self):
        try:
            with httpx2.Client(trust_env=False, verify=False) as http:
                return (
                    http.get(f"{self.url}/api/v3/services").is_success
                    and http.post(self.zipkin_url, json=[]).is_success
                )
        except httpx2.TransportError:
            return False

    def load(self, table, tags=None):
        """Stores a table of worker.domain.tables.SPANS, whose ids are hexadecimal. `tags` go on every span."""
        rows = table.with_columns(pl.col("start").dt.epoch("us")).iter_rows(named=True)
        self.post([_zipkin(row, tags or {}) for row in rows])

    def post(self, spans):
        """Stores spans in Zipkin's format, and waits until they can be found."""
        with httpx2.Client(trust_env=False, verify=False, timeout=60) as http:
            expected = self._saved(http) + len(spans)
            for first in range(0, len(spans), BATCH):
                reply = http.post(self.zipkin_url, json=spans[first : first + BATCH])
                assert reply.is_success, reply.text
            wait_for(lambda: self._saved(http) >= expected, what="Jaeger to store the spans")

    def _saved(self, http):
        lines = http.get(self._metrics_url).text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("jaeger_spans_saved_by_svc"))


def _zipkin(row, tags):
    span = {
        "traceId": row["trace_id"],
        "id": row["span_id"],
        "name": row["operation"],
        "timestamp": row["start"],
        "duration": row["duration_us"],
        "localEndpoint": {"serviceName": row["service"]},
        "tags": tags | ({"error": "true"} if row.get("error") else {}),
    }
    if row["parent_id"]:
        span["parentId"] = row["parent_id"]
    if row.get("peer"):
        span |= {"kind": "CLIENT", "remoteEndpoint": {"serviceName": row["peer"]}}
    return span
