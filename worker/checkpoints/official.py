"""The official RedisSaver, made to hold through restarts, outages and stale writers.

The library finds a thread's keys by searching its indexes. Those are gone after a restart without data, incomplete
while they are rebuilt after one with data, and never list what a stale worker writes to a deleted checkpoint. So each
thread has a ledger here, a set of its keys' names, and history and deletion read that.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, cast

import orjson
import redis
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    PendingWrite,
    get_checkpoint_id,
)
from langgraph.checkpoint.redis import RedisSaver
from langgraph.checkpoint.redis.jsonplus_redis import JsonPlusRedisSerializer
from langgraph.checkpoint.redis.key_registry import CheckpointKeyRegistry
from redisvl.exceptions import RedisSearchError  # type: ignore[import-untyped]

from worker.checkpoints.errors import with_masked_errors
from worker.checkpoints.retention import TTL_SECONDS
from worker.store import keys

LEDGER_FORMAT = 1
ENTER = """
for i = 2, #KEYS do redis.call('SADD', KEYS[1], KEYS[i]) end
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, ARGV[1]) end
"""


class _Serializer(JsonPlusRedisSerializer):
    """The library looks at every value in Python for the few types that need a marker. Plain JSON has none."""

    def _preprocess_redis_json(self, obj: Any, **options: Any) -> Any:
        with suppress(TypeError):
            orjson.dumps(obj, option=orjson.OPT_PASSTHROUGH_DATACLASS)
            return obj
        return super()._preprocess_redis_json(obj, **options)


class OfficialSaver(RedisSaver):
    """Safe to share between threads. Raises the server's `ResponseError` where it cannot have the indexes."""

    def __init__(self, client: redis.Redis) -> None:
        # No `ttl`: the library logs and forgets an expiry that fails, so `_writing` sets them.
        super().__init__(redis_client=client)
        self.serde, self._client = _Serializer(), client
        self._enter = client.register_script(ENTER)
        self.setup()

    def setup(self) -> None:
        for index in (self.checkpoints_index, self.checkpoint_writes_index):
            try:
                index.create(overwrite=False)
            except RedisSearchError as error:
                # "Already exists": another worker started at the same moment.
                if "already exists" not in str(error):
                    raise error.__cause__ or error from None
        super().setup()

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread_id, namespace = _address(config)
        names = [
            self._make_redis_checkpoint_key(thread_id, namespace, checkpoint["id"]),
            self._make_redis_checkpoint_latest_key(thread_id, namespace),
        ]
        with self._writing(thread_id, names):
            return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        thread_id, namespace = _address(config)
        where = (thread_id, namespace, config["configurable"]["checkpoint_id"])
        # The checkpoint too: the library marks it as having writes, which creates it if it was deleted.
        names = [self._make_redis_checkpoint_key(*where), CheckpointKeyRegistry.make_write_keys_zset_key(*where)]
        names += [
            self._make_redis_checkpoint_writes_key(*where, task_id, WRITES_IDX_MAP.get(channel, position))
            for position, (channel, _) in enumerate(writes)
        ]
        with self._writing(thread_id, names):
            super().put_writes(config, with_masked_errors(writes), task_id, task_path)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        if config is None:
            return super().list(config, filter=filter, before=before, limit=limit)
        thread_id, namespace = _address(config)
        prefix = self._make_redis_checkpoint_key(thread_id, namespace, "?").removesuffix("?")
        ids = [name.removeprefix(prefix) for name in self._names(thread_id) if name.startswith(prefix)]
        before_id = get_checkpoint_id(before) if before else None
        newest_first = (
            self.get_tuple({"configurable": {**config["configurable"], "checkpoint_id": checkpoint_id}})
            for checkpoint_id in sorted(ids, reverse=True)
            if get_checkpoint_id(config) in (None, checkpoint_id) and (before_id is None or checkpoint_id < before_id)
        )
        whole = (item for item in newest_first if item and "id" in item.checkpoint)
        return islice((item for item in whole if (filter or {}).items() <= item.metadata.items()), limit)

    def delete_thread(self, thread_id: str) -> None:
        if names := self._names(thread_id):
            with self._client.pipeline() as transaction:
                transaction.delete(*names)
                # Not the whole ledger: a key that a stale worker has entered meanwhile must stay listed.
                transaction.srem(_ledger(thread_id), *names)
                transaction.execute()

    @contextmanager
    def _writing(self, thread_id: str, names: Sequence[str]) -> Iterator[None]:
        """Enter keys before they are written, in case we die, and after, in case the thread was deleted between."""
        self._enter([_ledger(thread_id), *names], [TTL_SECONDS])
        yield
        self._enter([_ledger(thread_id), *names], [TTL_SECONDS])

    def _names(self, thread_id: str) -> set[str]:
        return {name.decode() for name in cast(set[bytes], self._client.smembers(_ledger(thread_id)))}

    def _load_pending_writes_with_registry_check(  # type: ignore[override]
        self, thread_id: str, checkpoint_ns: str, checkpoint_id: str, *_: bool, **__: bool
    ) -> Sequence[PendingWrite]:
        """The library trusts a flag that a late `put` resets, and on any error searches an index that may be empty."""
        registry = CheckpointKeyRegistry.make_write_keys_zset_key(thread_id, checkpoint_ns, checkpoint_id)
        names = cast(Sequence[bytes], self._client.zrange(registry, 0, -1))
        stored = self._client.json().mget([name.decode() for name in names], ".") if names else []
        writes = cast(Sequence[dict[str, Any] | None], stored)
        return self._load_writes(self.serde, {(write["task_id"], write["idx"]): write for write in writes if write})

    def _load_pending_sends_with_registry_check(self, *_: str, **__: str) -> Any:
        """Only old checkpoint formats read these, and the library's loader swallows connection errors."""
        return []


def _address(config: RunnableConfig) -> tuple[str, str]:
    return str(config["configurable"]["thread_id"]), config["configurable"].get("checkpoint_ns", "")


def _ledger(thread_id: str) -> str:
    # Not the plain saver's key, which would have the wrong type after a change of saver.
    return keys.checkpoints(f"{thread_id}:ledger{LEDGER_FORMAT}")
