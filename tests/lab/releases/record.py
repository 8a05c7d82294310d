"""Runs every case of the release lab at once, and records them: `python -m tests.lab.releases.record FILE`."""

import argparse
import json
import lzma
import signal
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import asdict
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import httpx2

from tests.lab.releases.cases import cases
from tests.lab.releases.estate import Estate
from tests.support.prometheus import PrometheusServer

SCRAPE_SECONDS, SETTLE_SECONDS, ALERT_WITHIN_SECONDS = 15, 30, 300
RULES = {
    "FrontErrors": 'sum by (job) (rate(http_request_duration_seconds_count{FRONT,status=~"5.."}[2m]))'
    " / sum by (job) (rate(http_request_duration_seconds_count{FRONT}[2m])) > 0.04",
    "FrontSlow": "histogram_quantile(0.9, sum by (job, le) (rate(http_request_duration_seconds_bucket{FRONT}[2m])))"
    " > 0.25",
}
KEPT = "(http|process)_.*|.*_build_info|haproxy_(frontend|backend)_.*(http_re|time_average|errors|queue).*"


def _rules(case):
    front = f'estate="{case.name}",job="{case.chain[0]}"'
    shared = {"for": f"{case.wait_minutes}m", "labels": {"estate": case.name}}
    return [{"alert": name, "expr": rule.replace("FRONT", front)} | shared for name, rule in RULES.items()]


def _scrape_config(estate):
    return {
        "job_name": estate.case.name,
        "file_sd_configs": [{"files": [f"{estate.folder}/*.json"]}],
        "metric_relabel_configs": [{"source_labels": ["__name__"], "regex": KEPT, "action": "keep"}],
    }


def _targets(api, name, since):
    """For each target its scrapes, and each series' value at each: as differences in thousandths, which pack well."""
    query = f'{{estate="{name}",__name__!~"ALERTS.*|scrape_.*"}}[{int(time.time() - since)}s]'
    by_instance = defaultdict(list)
    for series in api.get("query", params={"query": query}).json()["data"]["result"]:
        del series["metric"]["estate"]
        values = {round(at): round(float(value) * 1000) for at, value in series["values"]}
        by_instance[series["metric"]["instance"]].append((series["metric"], values))
    for found in by_instance.values():
        scrapes = sorted({at for _, values in found for at in values})
        series = [(labels, _differences([values.get(at) for at in scrapes])) for labels, values in found]
        yield {"scrapes": _differences(scrapes), "series": series}


def _differences(numbers):
    steps = (after - before for before, after in pairwise([0, *(each for each in numbers if each is not None)]))
    return [None if each is None else next(steps) for each in numbers]


def _follows(alert, name, start):
    """Whether it is firing for this case's fault. A busy machine can set one off earlier."""
    is_new = datetime.fromisoformat(alert["activeAt"]).timestamp() > start
    return alert["state"] == "firing" and alert["labels"]["estate"] == name and is_new


def _recorded(estate, alert, start):
    case = estate.case
    labels = {name: value for name, value in alert["labels"].items() if name != "estate"}
    rule = RULES[labels["alertname"]].replace("FRONT", f'job="{case.chain[0]}"')
    return asdict(case) | {
        "start": start,
        "alert": {"labels": labels, "expression": rule, "at": time.time()},
        "changes": estate.announced,
        "instances": [estate.running[case.culprit][slot].instance for slot in case.broken],
    }


def record(chosen, baseline):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lab-")))
        waiting = {case.name: stack.enter_context(Estate(case, number, folder)) for number, case in enumerate(chosen)}
        configs, rules = map(_scrape_config, waiting.values()), [rule for case in chosen for rule in _rules(case)]
        prometheus = PrometheusServer(folder, scrape_configs=configs, rules=rules, interval=f"{SCRAPE_SECONDS}s")
        prometheus.options["start_new_session"] = True
        stack.enter_context(prometheus)
        api = stack.enter_context(httpx2.Client(base_url=f"{prometheus.url}/api/v1", timeout=120, trust_env=False))
        since = time.time() + SETTLE_SECONDS
        starts = {case.name: since + baseline + case.delay for case in chosen}
        for name, estate in waiting.items():
            estate.schedule(starts[name])
        print(f"Prometheus is at {prometheus.url}", flush=True)
        while waiting:
            time.sleep(2)
            alerts = api.get("alerts").json()["data"]["alerts"]
            for name in list(waiting):
                age = time.time() - starts[name]
                if alert := next((alert for alert in alerts if _follows(alert, name, starts[name])), None):
                    print(f"{name}: {alert['labels']['alertname']} after {age:.0f} s", flush=True)
                    yield _recorded(waiting[name], alert, starts[name]) | {"targets": list(_targets(api, name, since))}
                elif age > ALERT_WITHIN_SECONDS:
                    print(f"{name}: left out, as no alert followed its fault", flush=True)
                else:
                    continue
                waiting.pop(name).close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--baseline", type=int, default=900, help="seconds before the faults")
    parser.add_argument("--only", nargs="+", help="the names of some cases")
    options = parser.parse_args()
    chosen = [case for case in cases(options.seed) if not options.only or case.name in options.only]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    options.file.parent.mkdir(parents=True, exist_ok=True)
    recorded = list(record(chosen, options.baseline))
    options.file.write_bytes(lzma.compress(json.dumps(recorded, separators=",:").encode()))


if __name__ == "__main__":
    main()
