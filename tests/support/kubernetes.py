"""A real Kubernetes control plane. It has no nodes, so pods stay Pending until a test sets their status.

Import the fixture `cluster`, and work in a namespace of your own from `cluster.namespace()`.
"""

import atexit
import contextlib
import functools
import itertools
import os
import re
import secrets
import shlex
import ssl
import subprocess
import tempfile
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.support.servers import ROOT, Process, free_port, program, wait_for

READ_ONLY_ROLE = ROOT / "deploy/kubernetes/read-only-role.yaml"
CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,serviceaccount"
CLUSTER_WIDE = {"Namespace", "Node", "ClusterRole", "ClusterRoleBinding", "PersistentVolume", "StorageClass"}
CLUSTER_WIDE |= {"CustomResourceDefinition", "ValidatingWebhookConfiguration"}
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Cluster:
    """`admin` is an httpx2 client that may do anything."""

    def __init__(self, folder, more_controllers=""):
        self._names = f"{CONTROLLERS},{more_controllers}".rstrip(",")
        self.folder, self.port = folder, free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca_file, self.kubeconfig = folder / "server.crt", folder / "kubeconfig"
        self.admin_token = secrets.token_hex(16)
        self._numbers = itertools.count(1)

    def __enter__(self):
        self._write_credentials()
        etcd_port = free_port()
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._etcd(etcd_port))
            server = stack.enter_context(self._api_server(etcd_port))
            self.admin = stack.enter_context(
                httpx2.Client(
                    base_url=self.url,
                    headers={"Authorization": f"Bearer {self.admin_token}"},
                    verify=ssl.create_default_context(cafile=self.ca_file),
                    trust_env=False,
                    timeout=60,
                )
            )
            wait_for(lambda: not server.alive or self.admin.get("/readyz").is_success, 120, "the API server")
            stack.enter_context(self._controllers())
            self.apply(*yaml.safe_load_all(READ_ONLY_ROLE.read_text()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def call(self, method, path, **options):
        response = self.admin.request(method, path, **options)
        assert response.is_success, response.text
        return response.json()

    def apply(self, *manifests, namespace=None):
        """Server-side apply. Gives the last object as stored."""
        for manifest in manifests:
            metadata = manifest["metadata"]
            within = metadata.get("namespace", namespace)
            stored = self.call(
                "PATCH",
                f"{path_of(manifest['apiVersion'], manifest['kind'], within)}/{metadata['name']}",
                params={"fieldManager": "tests", "force": "true"},
                headers={"Content-Type": "application/apply-patch+yaml"},
                json=manifest,
            )
        return stored

    def items(self, api_version, kind, namespace, **params):
        return self.call("GET", path_of(api_version, kind, namespace), params=params)["items"]

    def namespace(self):
        """A new one, in which pods can be made."""
        name = f"test-{next(self._numbers)}"
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        wait_for(lambda: self.items("v1", "ServiceAccount", name), what="the controllers")
        return name

    def token(self, account="sre-rca", namespace="sre-rca"):
        """A service account's. By default that of the read-only role."""
        self.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}, namespace=namespace)
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.call("POST", path, json={"spec": {"expirationSeconds": 7200}})["status"]["token"]

    def set_pod_status(self, namespace, pod, status=READY):
        """False if the pod is gone."""
        response = self.admin.patch(
            f"/api/v1/namespaces/{namespace}/pods/{pod}/status",
            headers={"Content-Type": "application/merge-patch+json"},
            json={"status": status},
        )
        assert response.is_success or response.status_code == 404, response.text
        return response.is_success

    def kubectl(self, arguments):
        """As admin. The arguments are split as by a shell."""
        done = subprocess.run(self.kubectl_command(*shlex.split(arguments)), capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kubectl_command(self, *arguments):
        return [program("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache", *arguments]

    def _write_credentials(self):
        request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        command = [program("openssl"), *request.split(), "-keyout", "server.key", "-out", "server.crt"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        (self.folder / "tokens.csv").write_text(f"{self.admin_token},admin,admin,system:masters\n")
        config = {
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}],
            "users": [{"name": "test", "user": {"token": self.admin_token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(yaml.safe_dump(config))

    def _process(self, name, arguments, port=None):
        # Without the environment, which in a pod would tell of the cluster around the tests.
        env = {"PATH": os.environ["PATH"]}
        command = [program(name), *arguments.split()]
        return Process(command, self.folder / f"{name}.log", port=port, env=env, cwd=self.folder)

    def _etcd(self, port):
        clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
        arguments = f"""--data-dir=etcd --unsafe-no-fsync --listen-client-urls={clients}
            --advertise-client-urls={clients} --listen-peer-urls={peers} --initial-advertise-peer-urls={peers}
            --initial-cluster=default={peers}"""
        return self._process("etcd", arguments, port)

    def _api_server(self, etcd_port):
        arguments = f"""--etcd-servers=http://127.0.0.1:{etcd_port} --bind-address=127.0.0.1 --secure-port={self.port}
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
            --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv
            --authorization-mode=RBAC --service-account-issuer={self.url} --service-account-key-file=server.key
            --service-account-signing-key-file=server.key"""
        return self._process("kube-apiserver", arguments, self.port)

    def scheduler(self):
        """A process to enter."""
        return self._process("kube-scheduler", "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0")

    def _controllers(self):
        arguments = f"""--kubeconfig=kubeconfig --controllers={self._names} --leader-elect=false --secure-port=0
            --kube-api-qps=200 --kube-api-burst=200"""
        return self._process("kube-controller-manager", arguments)


def path_of(api_version, kind, namespace):
    within = f"/namespaces/{namespace}" if namespace and kind not in CLUSTER_WIDE else ""
    plural = re.sub("y$", "ie", kind.lower()) + ("es" if kind.endswith("s") else "s")
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}{within}/{plural}"


def workload(name, image="shop/app:1", *, kind="Deployment", replicas=1, labels=None, **container):
    """A manifest. `labels` are the pods' and the selector's, and other keywords go to the container."""
    labels = labels or {"app": name}
    containers = [{"name": "main", "image": image, **container}]
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
    }
    if kind != "DaemonSet":
        spec["replicas"] = replicas
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


@functools.cache
def _started():
    """pytest makes a fixture anew for each module that imports it, but one cluster serves them all."""
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(Cluster(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cluster-")))))


@pytest.fixture(scope="session")
def cluster():
    return _started()
