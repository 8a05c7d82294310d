"""The Celery application. Celery owns the worker processes; the stream's consumer group owns the work."""

import warnings
from typing import Any
from urllib.parse import urlsplit

import redis
from celery import Celery, bootsteps, signals
from celery.concurrency.thread import TaskPool
from celery.exceptions import SecurityWarning

from worker.domain.errors import InputError
from worker.logs import start_logging
from worker.runtime.consumer import Consumer
from worker.settings import Settings
from worker.store import keys
from worker.store.connection import describe_failure, sentinel_options, tls_options
from worker.store.queue import TASK_QUEUE


def create_app(settings: Settings) -> Celery:
    warnings.filterwarnings("ignore", category=SecurityWarning)  # about pickle under root; we accept JSON only
    app = Celery("sre-rca")
    app.conf.update(_configuration(settings))
    consumers: list[Consumer] = []  # one, once Celery has said how many slots there are

    def investigate() -> None:
        consumers[0].work()

    task = app.task(investigate, name="sre_rca.investigate")

    class Consume(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.components:Pool",)

        def __init__(self, worker: Any, **options: Any) -> None:
            super().__init__(worker, **options)
            if worker.pool_cls is not TaskPool:
                raise SystemExit("error: sre-rca needs Celery's threads pool: leave out --pool")
            try:
                consumers.append(Consumer(settings, worker.concurrency, lambda: task.apply_async(retry=False)))
                consumers[0].start()
            except InputError as error:
                raise SystemExit(f"error: {error}") from error
            except redis.RedisError as error:
                raise SystemExit(f"error: {describe_failure(settings, error)}") from error

        def close(self, _worker: Any) -> None:
            """As on `celery control shutdown`, which sends no signal."""
            consumers[0].stop()

    app.steps["worker"].add(Consume)
    signals.setup_logging.connect(lambda **_: start_logging(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: consumers[0].stop(), weak=False)
    return app


def _broker(settings: Settings) -> dict[str, object]:
    address = urlsplit(settings.redis_url.get_secret_value())
    url = address._replace(scheme="redis", query="").geturl()  # TLS comes from `broker_use_ssl`
    options: dict[str, object] = {"global_keyprefix": keys.CELERY, "socket_timeout": 10, "socket_keepalive": True}
    options["visibility_timeout"] = 300  # seconds until the tasks that a killed worker had fetched leave Redis's books
    if address.scheme == "unix":
        url = f"redis+socket://{address.netloc}{address.path}?{address.query.replace('db=', 'virtual_host=')}"
    elif sentinel := settings.redis_sentinel:
        login = "".join(address.netloc.rpartition("@")[:2])
        url = ";".join(f"sentinel://{login}{host}{address.path}" for host in sentinel.addresses)
        options |= {"master_name": sentinel.service, "sentinel_kwargs": sentinel_options(settings)}
    return {
        # Not `broker_url`, which CELERY_BROKER_URL would override, leaving the tasks in another Redis.
        "broker_read_url": url,
        "broker_write_url": url,
        "broker_use_ssl": tls_options(settings) or None,  # left alone, kombu does not verify the server's certificate
        "broker_transport_options": options,
    }


def _configuration(settings: Settings) -> dict[str, object]:
    return _broker(settings) | {
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "broker_channel_error_retry": True,
        "task_default_queue": TASK_QUEUE,
        "task_ignore_result": True,
        "accept_content": ["json"],
        # Attempts mostly wait. Threads do as much as prefork in a sixteenth of the memory, and share their metrics.
        "worker_pool": "threads",
        "worker_concurrency": settings.worker.concurrency,
        # Without remote control, a busy worker never consumes again after a Redis restart.
        "worker_enable_remote_control": True,
        "worker_enable_prefetch_count_reduction": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_redirect_stdouts": False,
    }
