"""A real Prometheus and Alertmanager, data to backfill, and a small shop to scrape."""

import json
import random
import re
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
import yaml

from tests.support.servers import Process, free_port, program, wait_for
from tests.support.tables import as_frame
from worker.domain.evidence import Finding
from worker.domain.scope import Scope
from worker.settings.sources import PrometheusSettings
from worker.sources.prometheus import Prometheus

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class _Server(Process):
    def __init__(self, command, log):
        port = free_port()
        super().__init__([*command, f"--web.listen-address=127.0.0.1:{port}"], log, port=port)
        self.url = f"http://127.0.0.1:{port}"

    def ready(self):
        try:
            with DIRECT.open(f"{self.url}/-/ready", timeout=5):
                return True
        except urllib.error.HTTPError as error:
            error.close()
            return False
        except OSError:
            return False


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(content))
    return path


class AlertmanagerServer(_Server):
    """Posts every alert to `webhook` at once. `route` overrides fields of the root route."""

    def __init__(self, folder, webhook, *, token=None, **route):
        hook = {"url": webhook, "send_resolved": True}
        if token:
            hook["http_config"] = {"authorization": {"credentials": token}}
        route = {"group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s", **route}
        config = {
            "route": {"receiver": "sre-rca", **route},
            "receivers": [{"name": "sre-rca", "webhook_configs": [hook]}],
        }
        command = [
            program("prometheus-alertmanager", "alertmanager"),
            f"--config.file={_write(folder / 'alertmanager.yml', config)}",
            f"--storage.path={folder / 'alertmanager'}",
            "--cluster.listen-address=",
        ]
        super().__init__(command, folder / "alertmanager.log")


class PrometheusServer(_Server):
    """`rules` is a list of alerting rules, `history` a History to backfill. The first scrape comes after about 5 s."""

    def __init__(
        self,
        folder,
        *,
        scrape_configs=(),
        rules=(),
        alertmanager=None,
        history=None,
        interval="1s",
        external_labels=None,
    ):
        config = {
            "global": {
                "scrape_interval": interval,
                "evaluation_interval": interval,
                "external_labels": external_labels or {},
            },
            "scrape_configs": list(scrape_configs),
            "rule_files": [str(_write(folder / "rules.yml", {"groups": [{"name": "test", "rules": list(rules)}]}))],
        }
        if alertmanager:
            config["alerting"] = {
                "alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{alertmanager.port}"]}]}]
            }
        if history:
            (folder / "history.om").write_text(history.text(), encoding="utf-8")
            backfill = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=1000h"]
            subprocess.run([*backfill, folder / "history.om", folder / "prometheus"], check=True, capture_output=True)
        command = [
            program("prometheus"),
            f"--config.file={_write(folder / 'prometheus.yml', config)}",
            f"--storage.tsdb.path={folder / 'prometheus'}",
            "--storage.tsdb.retention.time=100y",
        ]
        super().__init__(command, folder / "prometheus.log")


class VictoriaMetricsServer(Process):
    """With its default limits, and with its cache and the alignment that comes with it."""

    def __init__(self, folder, *, history):
        port = free_port()
        command = [program("victoria-metrics"), f"-storageDataPath={folder / 'data'}", "-retentionPeriod=100y"]
        super().__init__([*command, f"-httpListenAddr=127.0.0.1:{port}"], folder / "victoria.log", port=port)
        self.url, self._history = f"http://127.0.0.1:{port}", history

    def start(self):
        super().start()
        samples = self._history.text().splitlines()[:-1]
        in_ms = "".join(f"{sample}000\n" for sample in samples).encode()
        DIRECT.open(f"{self.url}/api/v1/import/prometheus", in_ms).close()
        wait_for(lambda: self._flushed() >= len(samples), what="VictoriaMetrics to store the samples")
        self._flushed()
        return self

    def _flushed(self):
        """The number of samples that it had taken in before this flush."""
        with DIRECT.open(f"{self.url}/metrics") as page:
            added = float(re.search(rb"(?m)^vm_rows_added_to_storage_total (\S+)", page.read())[1])
        DIRECT.open(f"{self.url}/internal/force_flush").close()
        return added


STORES = [
    pytest.param(PrometheusServer, id="prometheus"),
    pytest.param(VictoriaMetricsServer, id="victoria-metrics", marks=pytest.mark.heavy),
]


def selector(name, labels):
    escaped = {
        key: str(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for key, value in labels.items()
    }
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in escaped.items()) + "}"


class History:
    """Samples for `seconds` up to `end` (epoch seconds).

    A value is a number, or a function of the time relative to the end (so up to 0). None leaves a sample out.
    """

    def __init__(self, end, seconds=900, interval=15):
        self.end, self.seconds, self.interval = end, seconds, interval
        self._lines = defaultdict(list)

    def gauge(self, name, value, labels, interval=None):
        self._add(name, labels, self._values(value, interval or self.interval))

    def counter(self, name, per_second, labels, interval=None):
        interval, total, samples = interval or self.interval, 0, []
        for t, rate in self._values(per_second, interval):
            total += rate * interval
            samples.append((t, total))
        self._add(name, labels, samples)

    def text(self):
        return "".join(line for lines in self._lines.values() for line in lines) + "# EOF\n"

    def _values(self, value, interval):
        values = ((t, value(t) if callable(value) else value) for t in range(-self.seconds, 1, interval))
        return [(t, value) for t, value in values if value is not None]

    def _add(self, name, labels, samples):
        series = selector(name, labels)
        self._lines[name] += [f"{series} {value} {self.end + t}\n" for t, value in samples]


class Shop:
    """Simulated services, each with a /metrics page: frontend calls checkout and catalog, checkout calls payments.

    `shop.fault("payments", "errors")` breaks one, and its callers suffer. Faults: errors, latency, cpu, down.
    """

    CALLS = (("frontend", "checkout"), ("frontend", "catalog"), ("checkout", "payments"))
    SERVICES = ("frontend", "checkout", "catalog", "payments")
    REQUESTS_PER_SECOND = 50
    RULE = 'sum by (service) (rate(http_requests_total{service="frontend",code=~"5.."}[5s])) / sum by (service) (rate(http_requests_total{service="frontend"}[5s])) > 0.05'  # noqa: E501

    def __init__(self):
        self._lock, self._random = threading.Lock(), random.Random(0)
        self._faults, self._totals = {}, {service: defaultdict(float) for service in self.SERVICES}
        self._started, self._counted = time.time(), time.monotonic()
        shop = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                page = shop.page(self.path.split("/")[1])
                self.send_response(503 if page is None else 200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write((page or "").encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    def scrape_configs(self, **labels):
        target = f"127.0.0.1:{self._server.server_port}"
        return [
            {
                "job_name": service,
                "metrics_path": f"/{service}/metrics",
                "static_configs": [{"targets": [target], "labels": {"service": service, **labels}}],
            }
            for service in self.SERVICES
        ]

    def rules(self, wait="25s"):
        """Fires for frontend when calls below it fail. The analysis needs a fault that is 20 s old, hence the wait."""
        return [{"alert": "HighErrorRate", "expr": self.RULE, "for": wait, "labels": {"severity": "critical"}}]

    def fault(self, service, kind):
        """A kind of None mends the service."""
        with self._lock:
            self._count()
            self._faults[service] = kind

    def page(self, service):
        with self._lock:
            self._count()
            if self._faults.get(service) == "down":
                return None
            values = {"process_start_time_seconds": self._started, "process_resident_memory_bytes": 8e7}
            return "".join(f"{series} {value}\n" for series, value in (values | self._totals[service]).items())

    def _callees(self, service):
        return [callee for caller, callee in self.CALLS if caller == service]

    def _latency(self, service):
        own = {"latency": 0.8, "cpu": 0.3}.get(self._faults.get(service), 0.02)
        return own + sum(map(self._latency, self._callees(service)))

    def _failing(self, service):
        own = {"errors": 0.5, "down": 1}.get(self._faults.get(service), 0)
        return max([own, *(0.8 * self._failing(callee) for callee in self._callees(service))])

    def _count(self):
        now = time.monotonic()
        seconds, self._counted = now - self._counted, now
        for service, totals in self._totals.items():
            requests = self.REQUESTS_PER_SECOND * seconds * self._random.uniform(0.95, 1.05)
            cores = 1.5 if self._faults.get(service) == "cpu" else 0.1
            totals["process_cpu_seconds_total"] += cores * seconds * self._random.uniform(0.95, 1.05)
            totals["http_request_duration_seconds_count"] += requests
            totals["http_request_duration_seconds_sum"] += requests * self._latency(service)
            for code, count in self._outcomes(service, requests):
                totals[selector("http_requests_total", {"code": code})] += count
            for callee in self._callees(service):
                for code, count in self._outcomes(callee, requests):
                    labels = {"server_address": callee, "http_response_status_code": code}
                    totals[selector("http_client_request_duration_seconds_count", labels)] += count
                    totals[selector("http_client_request_duration_seconds_sum", labels)] += count * self._latency(
                        callee
                    )

    def _outcomes(self, service, requests):
        """As with client libraries, the series of errors appears with the first error."""
        failing = self._failing(service)
        return [(200, requests * (1 - failing)), *([(500, requests * failing)] if failing else [])]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def scope_at(end, **fields):
    """The 45 minutes up to `end`, in epoch seconds."""
    at = datetime.fromtimestamp(end, UTC)
    return Scope(start=at - timedelta(minutes=45), end=at, alert_at=at, **fields)


def read(url, scope, audit=None, **settings):
    with closing(Prometheus(PrometheusSettings(url=url, **settings))) as source:
        return source.metrics(scope, [] if audit is None else audit)


def last_values(reading, metric):
    """{(service, peer): the last value}"""
    rows = as_frame(reading.table).filter(metric=metric).sort("time").select("service", "peer", "value").iter_rows()
    return {(service, peer): value for service, peer, value in rows}


def cited(reading, metric, subject, peer=None, **details):
    return reading.cite(Finding(signal="metrics", subject=subject, symptom="", name=metric, peer=peer, details=details))


def evaluate(url, query, at):
    """The values of an instant query."""
    with DIRECT.open(f"{url}/api/v1/query", urlencode({"query": query, "time": at}).encode()) as answer:
        return [float(series["value"][1]) for series in json.load(answer)["data"]["result"]]
