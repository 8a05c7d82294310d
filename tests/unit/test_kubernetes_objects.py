"""What is kept of Kubernetes objects, and which line of a log is quoted."""

import contextlib
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.kubernetes import workload
from tests.support.scripted import Scripted, reply
from tests.support.secrets import planted
from worker.detect.last_words import deciding_line
from worker.domain.quantities import amount
from worker.domain.scope import Scope
from worker.domain.survey import Survey
from worker.settings.kubernetes import KubernetesSettings
from worker.sources.kubernetes.addresses import of_config_map
from worker.sources.kubernetes.source import Kubernetes

NOW = datetime.now(UTC)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("CART_ADDR", "cart:80", [("cart", 80)]),
        ("DB", "postgres://app:12/3@x@db.shop.svc:5432/shop", [("db.shop.svc", 5432)]),
        ("DB_URL", "jdbc:mysql://db:3306/shop?password=x", [("db", 3306)]),
        ("BROKERS", "k1:9092,k2:9092", [("k1", 9092), ("k2", 9092)]),
        ("db_host", "db", [("db", None)]),
        ("app.yml", "a: 1\nuri: lb://${CART_HOST:cart}\n", [("cart", None)]),
        ("GREETING", "cart", []),
        ("PASSWORD", "cart:1234", []),
        ("DSN", "app:1234@tcp(x)/shop", []),
        ("HOOK_URL", "correcthorse", []),
    ],
)
def test_only_hosts_are_taken_from_a_setting(key, value, expected):
    assert [(one.host, one.port) for one in of_config_map("c", {key: value}, {"cart", "db"})] == expected


def test_no_value_of_a_variable_an_argument_or_a_config_map_is_kept_and_the_rest_survives_a_dump():
    secrets = [*planted(1), ("plainword", "plainword")]
    values = {f"V{n}{end}": text for n, (text, _) in enumerate(secrets) for end in ("", "_URL", "_HOST")}
    env = [{"name": name, "value": text} for name, text in ({"DB_URL": "db:5432"} | values).items()]
    args = [f"--url={text}" for text, _ in secrets]
    deployment = workload("cart", env=env, args=args, envFrom=[{"configMapRef": {"name": "cart"}}])
    metadata = {"name": "cart", "namespace": "shop", "creationTimestamp": NOW.isoformat(), "annotations": values}
    objects = {
        "deployments": deployment,
        "pods": {"spec": deployment["spec"]["template"]["spec"]},
        "configmaps": {"data": values | {"file": "\n".join(f"url: {text}" for text, _ in secrets)}},
    }

    def act(handler):
        found = objects.get(handler.seen.path.rpartition("/")[2])
        rows = [{"object": found | {"metadata": metadata}}] if found else []
        reply({"columnDefinitions": [], "rows": rows})(handler)

    with Scripted(act) as server, contextlib.closing(Kubernetes(KubernetesSettings(url=server.url))) as source:
        survey = source.survey(Scope(start=NOW - timedelta(hours=1), end=NOW, alert_at=NOW, namespace="shop"), [])
    text, (read,) = survey.model_dump_json(), survey.objects
    assert (read.workloads[0].addresses[0].host, len(read.pods), len(read.config_maps)) == ("db", 1, 1)
    assert [text for _, secret in secrets if secret[:12] in text or secret[-12:] in text] == []
    assert Survey.model_validate_json(survey.model_dump_json(exclude_defaults=True, by_alias=True)) == survey


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("Caused by: A\n\tat b.Error.c(C.java:1)\nCaused by: B\n\t... 4 more\nERROR stopped", "Caused by: B"),
        ("Traceback:\n  File \"error.py\", line 1\nKeyError: 'URL'\nINFO no errors left", "KeyError: 'URL'"),
        ("can't open dump.rdb: Permission denied\nFatal error, exiting", "can't open dump.rdb: Permission denied"),
        ("panic: nil map\ngoroutine 1 [running]:\n\t/app/errors.go:12 +0x1d", "panic: nil map"),
        ("starting\nbye", "bye"),
    ],
)
def test_the_line_that_decides(log, expected):
    assert deciding_line(log) == expected


def test_quantities():
    assert [amount(text) for text in ("500m", "2", "1k", "1Ki", "1.5G", "1e3", "x")] == [
        0.5,
        2,
        1e3,
        1024,
        1.5e9,
        1e3,
        0,
    ]
