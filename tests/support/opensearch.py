"""Real OpenSearch, on loopback."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import httpx2

from tests.support.servers import TOOLS, Process, free_port, missing

NOBODY = 65534
MODULES = {"analysis-common", "lang-painless", "mapper-extras", "transport-netty4"}  # the others slow the start


class OpenSearchServer(Process):
    """It refuses to run as root, and another user may be unable to read the clone, so it runs from a copy."""

    def __init__(self, folder):
        self._installed = TOOLS / "opensearch"
        if not self._installed.is_dir():
            missing("opensearch")
        self._copy = Path(tempfile.mkdtemp(prefix="opensearch-", dir="/tmp"))  # TMPDIR may be private too
        port = free_port()
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        env = {
            "PATH": "/usr/bin:/bin",
            "OPENSEARCH_JAVA_HOME": str(self._copy / "lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1 -XX:-AlwaysPreTouch",
            "OPENSEARCH_TMPDIR": str(self._copy / "home/tmp"),
            "TMPDIR": str(self._copy / "home/tmp"),
        }
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        command = [self._copy / "home/bin/opensearch", *(f"-E{name}={value}" for name, value in settings.items())]
        super().__init__(command, folder / "opensearch.log", env=env, port=port, cwd=self._copy, **user)
        self.url = f"http://127.0.0.1:{port}"

    def start(self):
        source, home = self._installed / "libexec/opensearch", self._copy / "home"
        shutil.copytree(self._installed / "lib/jvm", self._copy / "lib/jvm", ignore=_not_needed_to_run)
        for pattern in ("libz.so*", "libstdc++.so*", "libgcc_s.so*"):
            for library in (self._installed / "lib").glob(pattern):
                shutil.copy(library, self._copy / "lib")
        for part in ("agent", "bin", "config", "lib", *(f"modules/{name}" for name in MODULES)):
            shutil.copytree(source / part, home / part)
        for part in ("plugins", "logs", "tmp"):
            (home / part).mkdir()
        if os.geteuid() == 0:
            for path in (self._copy, *self._copy.rglob("*")):
                os.chown(path, NOBODY, NOBODY)
        return super().start()

    def ready(self):
        try:
            return self.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")
        except httpx2.HTTPError:
            return False

    def stop(self, *how):
        try:
            return super().stop(*how)
        finally:
            shutil.rmtree(self._copy, ignore_errors=True)

    def request(self, method, path, **content):
        reply = httpx2.request(method, self.url + path, timeout=120, trust_env=False, verify=False, **content)
        return reply.raise_for_status().json()

    def add(self, index, documents):
        """Indexes the documents under dynamic mapping, unless the index exists, and makes them searchable."""
        lines = "".join(f'{{"create":{{}}}}\n{json.dumps(document)}\n' for document in documents)
        headers = {"Content-Type": "application/x-ndjson"}
        reply = self.request("POST", f"/{index}/_bulk?refresh=true", content=lines, headers=headers)
        assert not reply["errors"], next(item for item in reply["items"] if "error" in item["create"])

    def load(self, table, index="logs"):
        """Indexes a table with the columns of `worker.domain.tables.LOGS`."""
        for part in table.iter_slices(20_000):
            rows = part.iter_rows(named=True)
            self.add(index, ({"@timestamp": row.pop("time").isoformat(), **row} for row in rows))


def _not_needed_to_run(_, names):
    return {"jmods", "src.zip", "man", "legal", "include", "demo"} & set(names)
