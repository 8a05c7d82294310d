"""From labels to an entity: for alerts, series, log lines, spans and objects alike."""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from worker.domain import promql
from worker.domain.entities import Entity, Kind
from worker.domain.environments import environment_label, environment_of

NAMESPACE_LABELS = (
    "exported_namespace",
    "namespace",
    "k8s.namespace.name",
    "k8s_namespace_name",
    "kubernetes_namespace",
    "service.namespace",
)
SERVICE_LABELS = (
    "service.name",
    "service_name",
    "sloth_service",
    "destination_canonical_service",
    "destination_workload",
    "exported_service",
    "exported_job",
    "service",
    "app",
    "app.kubernetes.io/name",
    "app_kubernetes_io_name",
    "application",
    "workload",
)
POD_LABELS = ("exported_pod", "pod", "k8s.pod.name", "k8s_pod_name", "kubernetes_pod_name", "pod_name")
NODE_LABELS = ("node", "nodename", "k8s.node.name", "k8s_node_name", "kubernetes_node")
HOST_LABELS = ("host", "hostname", "host_name", "host.name", "nodename", "instance")  # of log lines
JOB_LABELS = ("job", "exported_job")
WORKLOAD_LABELS = ("deployment", "statefulset", "daemonset", "cronjob", "job_name", "horizontalpodautoscaler")
OBJECT_LABELS: dict[str, Kind] = {
    **dict.fromkeys(("persistentvolumeclaim", "persistentvolume"), "volume"),
    **dict.fromkeys((*WORKLOAD_LABELS, "poddisruptionbudget"), "workload"),
    "resourcequota": "cluster",
}
LAST_RESORTS = ("instance", "host", "hostname", "slo")  # for what has none of the usual labels; Pyrra writes `slo`
# Labels that name the patient only for some metrics: the start of the first metric's name, the labels, the kind.
LABELS_BY_METRIC: tuple[tuple[str, tuple[str, ...], Kind], ...] = (
    (r"kube_pod_|container_", POD_LABELS, "workload"),
    (r"kube_node_", ("exported_node", *NODE_LABELS), "node"),
    (r"(instance:)?node_|kubelet_", (*NODE_LABELS, "instance"), "node"),
    (r"kube_resourcequota", NAMESPACE_LABELS, "cluster"),
    (r"container_", ("container_label_com_docker_compose_service", "name"), "service"),
    (r"probe_", (*SERVICE_LABELS, "target", "instance"), "service"),
    (r"certmanager_certificate_", ("name",), "service"),
    (r"x509_cert_", ("secret_name", "subject_CN"), "service"),
)
OF_OBJECTS = re.compile(r"kube_(?!state_metrics_)|.*:kube_")
COMPONENT = re.compile(r"(apiserver|etcd|coredns|kubelet|alertmanager|prometheus)_")
API_SERVICE = re.compile(r"v\d+((alpha|beta)\d+)?(\.[a-z][-a-z0-9]*){2,}")  # such as v1beta1.metrics.k8s.io

# These report on other things, so a label that names one of them names the messenger and not the patient.
MESSENGER = re.compile(r"kube-state-metrics|kubelet|cadvisor|node[-_]exporter|blackbox|pushgateway")
WATCHER = re.compile(r"^node$|^prometheus$|alertmanager|" + MESSENGER.pattern)
NODE_JOB = re.compile(r"node([-_]exporter)?$|kubelet")
RELAY = re.compile(r"(otel|opentelemetry).*collector|otelcol|pushgateway|(^|-)alloy($|-)")
TARGET_NAMES = ("service", "app", "app_kubernetes_io_name", "pod")  # on what a relay passes on, these are the relay's
# Metrics that an exporter has read from a server of another make.
OF_DATABASES = re.compile(r"(pg|pgbouncer|mysql|redis|mongodb|memcached|elasticsearch|rabbitmq|kafka)_")
OF_PROXIES = re.compile(r"(nginx|haproxy|apache)_")
EXPORTER = re.compile(r"(?:prometheus[-_])?(.+?)(?:[-_]prometheus[-_]\w+)?[-_]exporter(?:[-_]targets)?")
SCRAPED = "up"  # the signal that says whether a target answers Prometheus
SCRAPE_SERVICE = re.compile(r"(.+)-(metrics|monitoring|headless|hl)")  # charts make one beside the real Service

PLACEHOLDERS = re.compile(r"|unknown|none|unknown_service(:.*)?")
POD_LABEL = re.compile(r"(?:^|[._@])pod(?:[._@]name)?$")
# Kubernetes draws generated names from an alphabet without vowels.
POD_SUFFIX = re.compile(r"(-[bcdfghj-np-tv-xz24-9]{6,10}|-\d{8,})?-[bcdfghj-np-tv-xz24-9]{5}$|-\d+$")
# For backends, which group pods by workload before they answer. Valid in RE2.
ANY_POD_SUFFIX = f"(?:{POD_SUFFIX.pattern})?"
WORKLOAD = f"(.+?){ANY_POD_SUFFIX}"
ANY_POD = "-bbbbb"  # makes a pod's name of the name of a workload


class Naming(NamedTuple):
    """Which labels tell an entity. In each list, the first that has a value counts."""

    service_labels: Sequence[str]
    namespace_labels: Sequence[str] = NAMESPACE_LABELS
    cluster_labels: Sequence[str] = ()
    rename: Mapping[str, str] = {}


class Resolved(NamedTuple):
    entity: Entity  # its name is empty where no label tells
    labels: tuple[str, ...]  # those that decided it, that of its name first


def resolve(labels: Mapping[str, str], naming: Naming, metric: str = "", kind: Kind = "service") -> Resolved:
    """`metric` is one that the labels came with."""
    if "job" in naming.service_labels and _is_relayed(labels):
        own = {k: v for k, v in labels.items() if k not in (*TARGET_NAMES, "namespace", "kubernetes_namespace")}
        labels = own if first_label(own, naming.service_labels) else labels
    label = first_label(labels, naming.service_labels)
    pod = first_label(labels, POD_LABELS)
    if label == "service" and pod and SCRAPE_SERVICE.fullmatch(labels[label]) and not MESSENGER.search(labels[label]):
        label = pod
    name = _name(label, labels[label]) if label else ""
    if kind == "service" and name not in naming.rename:
        name, kind = _behind_exporter(name, metric)
    places = [first_label(labels, candidates) for candidates in (naming.namespace_labels, naming.cluster_labels)]
    namespace, cluster = (labels[place] if place else "" for place in places)
    entity = Entity(naming.rename.get(name, name), namespace, cluster, environment_of(labels), kind)
    return Resolved(entity, tuple(filter(None, [label, *places, environment_label(labels)])))


def subject_of(labels: Mapping[str, str], expression: str | None = None) -> Entity:
    """What an alert is about. With no name, that is the cluster."""
    metrics = promql.metrics_in(expression)
    if "sloth_id" in labels and not first_label(labels, SERVICE_LABELS):  # it is SERVICE-SLO
        labels = {**labels, "service": labels["sloth_id"].removesuffix(f"-{labels.get('sloth_slo')}")}
    label, kind = _patient(labels, metrics)
    if label in (None, *LAST_RESORTS) and kind == "service" and (job := _implied(expression, metrics)):
        labels, label = {**labels, "job": job}, "job"
    naming = Naming([label, "job"] if label in ("service_name", "exported_job") else [label or ""])
    return resolve(labels, naming, next(iter(metrics), ""), kind if label else "cluster").entity


def _patient(labels: Mapping[str, str], metrics: list[str]) -> tuple[str | None, Kind]:
    """The label that names it. On many alerts `service`, `pod` and `instance` name an exporter."""
    own = {name: value for name, value in labels.items() if not MESSENGER.search(value)}
    if label := first_label(labels, list(OBJECT_LABELS)):
        return label, OBJECT_LABELS[label]
    if API_SERVICE.fullmatch(labels.get("name", "")):
        return "name", "service"
    targets = {name: value for name, value in labels.items() if name in own or name not in SERVICE_LABELS}
    job = labels.get("job", "")
    if job == "apiserver":
        own.pop("service", None)  # it is "kubernetes"
    choices: list[tuple[Mapping[str, str], Sequence[str], Kind]] = [
        *((targets, names, kind) for start, names, kind in LABELS_BY_METRIC if metrics and re.match(start, metrics[0])),
        # kube-state-metrics gives a uid to the series of pods alone.
        (labels, POD_LABELS if "uid" in labels and "kube-state-metrics" in job else (), "workload"),
        (own, SERVICE_LABELS, "service"),
        (own, POD_LABELS, "workload"),
        (labels, (*NODE_LABELS, "instance") if NODE_JOB.search(job) else NODE_LABELS, "node"),
    ]
    for among, names, kind in choices:
        if label := first_label(among, names):
            return label, kind
    if metrics and all(map(OF_OBJECTS.match, metrics)):
        return None, "cluster"  # a sum over many objects
    named_by_job = "job" in own or "kube-state-metrics" in job
    return first_label(labels, ("job", *LAST_RESORTS) if named_by_job else (*LAST_RESORTS, "job")), "service"


def _implied(expression: str | None, metrics: list[str]) -> str | None:
    """A rule that sums its labels away still selects a job."""
    own = [name for name in metrics if not OF_OBJECTS.match(name)]
    jobs = (promql.job_in(expression, name) or ((part := COMPONENT.match(name)) and part[1]) for name in own)
    return next(filter(None, jobs), None)


def _name(label: str, value: str) -> str:
    if is_pod(label):
        return workload_of(value)
    if label in JOB_LABELS:  # OpenTelemetry and PodMonitors write NAMESPACE/NAME
        return value.rpartition("/")[2]
    return without_port(value) if label == "instance" else value


def _behind_exporter(name: str, metric: str) -> tuple[str, Kind]:
    """`pg_up` of the job postgres-exporter tells of postgres. That job's `up` tells of the exporter."""
    exporter = EXPORTER.fullmatch(name)
    if OF_DATABASES.match(metric) or OF_PROXIES.match(metric):
        return exporter[1] if exporter else name, "database" if OF_DATABASES.match(metric) else "service"
    return name, "exporter" if exporter else "service"


def _is_relayed(labels: Mapping[str, str]) -> bool:
    return "exported_job" in labels or any(RELAY.search(labels[name]) for name in TARGET_NAMES if name in labels)


def first_label(labels: Mapping[str, str], candidates: Sequence[str]) -> str | None:
    """The first of the candidates that has a real value."""
    for label in candidates:
        if label in labels and not PLACEHOLDERS.fullmatch(labels[label]):
            return label
    return None


def first_value(labels: Mapping[str, str], candidates: Sequence[str]) -> str:
    label = first_label(labels, candidates)
    return labels[label] if label else ""


def is_pod(label: str) -> bool:
    return bool(POD_LABEL.search(label))


def workload_of(pod: str) -> str:
    return POD_SUFFIX.sub("", pod) or pod


def pod_of(labels: Mapping[str, str], subject: str | None) -> str | None:
    """The pod that the alert is about, rather than the one that reported it."""
    pod = first_value(labels, POD_LABELS)
    return pod if pod and subject in (workload_of(pod), labels.get("service")) else None


def without_port(address: str) -> str:
    match = re.fullmatch(r"\[(.+)\](?::\d+)?|([^:]+):\d+", address)
    return match[1] or match[2] if match else address


def is_address(host: str) -> bool:
    """Whether it is a number or "localhost", which name nothing."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return True


def callee_of(address: str) -> Entity | None:
    """The service behind a name or a host, such as cart.shop.svc.cluster.local:80."""
    host = without_port(address.rpartition("|")[2])  # Envoy under Istio: outbound|80||HOST
    if in_cluster := re.fullmatch(r"(?:.+\.)?([^.]+)\.([^.]+)\.svc(?:\..*)?", host):
        return Entity(in_cluster[1], in_cluster[2])
    return Entity(host) if host and not is_address(host) else None
