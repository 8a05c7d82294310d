"""What can be done to the running shop: break it, mend it, deploy, roll back and restart."""

import random
import threading
from contextlib import suppress

import httpx2
import redis

from deploy.shop.fleet import Fleet, Release
from deploy.shop.layout import LOOPBACK, REDIS, SCENARIOS, SERVICES, FaultName
from worker.domain.errors import InputError, RetryableError

FIRST_RELEASE = Release("1.0.0")
STALL_MS = 1200
BETWEEN_STALLS_SECONDS = (0.05, 0.2)


class UnannouncedError(RetryableError):
    """A change was made, but sre-rca does not know of it."""


class Operations:
    def __init__(self, fleet: Fleet, changes_url: str) -> None:
        self._fleet, self._changes_url = fleet, changes_url
        self._releases = {service: [FIRST_RELEASE] for service in SERVICES}  # the last one runs
        self._deploys = dict.fromkeys(SERVICES, 0)
        self._faults: dict[str, FaultName] = {}  # by service; a bad deploy is in `_releases`
        self._stop_stalling = threading.Event()
        self._lock = threading.RLock()

    def open(self) -> None:
        self._fleet.run(dict.fromkeys(SERVICES, FIRST_RELEASE))

    def close(self) -> None:
        with self._lock:  # a deploy under way would start a process after the rest are stopped
            self._stop_stalling.set()

    def state(self) -> dict[str, dict[str, str]]:
        with self._lock:
            running = {service: releases[-1] for service, releases in self._releases.items()}
            defective = {service: "deploy" for service, release in running.items() if release.defective}
            versions = {service: release.version for service, release in running.items()}
            return {"versions": versions, "faults": {**self._faults, **defective}}

    def inject(self, fault: FaultName, service: str | None = None) -> None:
        service = service or SCENARIOS[fault].service
        _expect(service, (REDIS,) if fault == "redis" else SERVICES)
        with self._lock:
            if fault == "deploy":
                self.deploy(service, defective=True)
                return
            if fault != "redis":
                self._fleet.afflict(service, fault)
            elif REDIS not in self._faults:
                self._stop_stalling = threading.Event()
                threading.Thread(target=self._stall_redis, args=(self._stop_stalling,), daemon=True).start()
            self._faults[service] = fault

    def mend(self) -> None:
        with self._lock:
            self._stop_stalling.set()
            self._faults.clear()
            for service in SERVICES:
                self._fleet.afflict(service, "")
            for service in SERVICES:
                while self._releases[service][-1].defective:
                    self.roll_back(service)

    def deploy(self, service: str, *, defective: bool = False) -> None:
        _expect(service, SERVICES)
        with self._lock:
            self._deploys[service] += 1
            self._releases[service].append(Release(f"1.{self._deploys[service]}.0", defective))
            self._replace(service, "deploy")

    def roll_back(self, service: str) -> None:
        _expect(service, SERVICES)
        with self._lock:
            if len(self._releases[service]) == 1:
                raise InputError(f"{service} has no earlier version")
            self._releases[service].pop()
            self._replace(service, "rollback")

    def restart(self, service: str) -> None:
        _expect(service, SERVICES)
        with self._lock:
            self._replace(service, "restart")

    def _replace(self, service: str, kind: str) -> None:
        release = self._releases[service][-1]
        self._fleet.run({service: release})
        self._faults.pop(service, None)  # it ended with the old process
        description = f"{kind.capitalize()} of {service} by the shop's pipeline"
        change = {"service": service, "version": release.version, "kind": kind, "description": description}
        try:
            httpx2.post(self._changes_url, json=change, trust_env=False, timeout=30).raise_for_status()
        except httpx2.HTTPError as error:
            cause = str(error).partition("\n")[0]
            raise UnannouncedError(f"the {kind} of {service} is done, but could not be announced: {cause}") from error

    def _stall_redis(self, stop: threading.Event) -> None:
        client = redis.Redis(LOOPBACK, self._fleet.ports[REDIS], protocol=2)
        with client, suppress(redis.RedisError):  # the shop is closing
            while not stop.is_set():
                client.client_pause(STALL_MS)
                client.ping()  # answered when the pause is over
                stop.wait(random.uniform(*BETWEEN_STALLS_SECONDS))


def _expect(service: str, choices: tuple[str, ...]) -> None:
    if service not in choices:
        raise InputError(f"the service must be one of {', '.join(choices)}, not {service!r}")
