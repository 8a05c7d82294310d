"""A checkpoint saver for Redis without modules: one hash per thread, so that every write and delete is atomic.

A field's name is a JSON list that opens with the format version:

    [1, "latest", namespace]                                    the id of the checkpoint written last
    [1, "checkpoint", namespace, checkpoint id]                 the checkpoint, its metadata and its parent's id
    [1, "write", namespace, checkpoint id, task id, index]      a pending write: task path, channel and value

Fields of another version are ignored, so a thread that was begun in another format starts afresh.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import islice
from typing import Any, cast

import orjson
import redis
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from worker.checkpoints.errors import with_masked_errors
from worker.checkpoints.retention import TTL_SECONDS
from worker.store import keys

FORMAT = 1

# One command for a write: the client's work for each command of a transaction was a quarter of an alert's CPU.
STORE = """
for i = 2, #ARGV, 3 do redis.call(ARGV[i], KEYS[1], ARGV[i + 1], ARGV[i + 2]) end
redis.call('EXPIRE', KEYS[1], ARGV[1])
"""

Fields = dict[tuple[Any, ...], bytes]


class PlainSaver(BaseCheckpointSaver[int]):
    """Safe to share between threads. The client must not decode responses."""

    def __init__(self, client: redis.Redis) -> None:
        # With no allow-list, only LangGraph's own safe types are rebuilt from what Redis holds.
        super().__init__(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
        self._client = client
        self._store = client.register_script(STORE)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread_id, namespace = _address(config)
        record = [checkpoint, get_checkpoint_metadata(config, metadata), get_checkpoint_id(config)]
        content = ("HSET", _field("checkpoint", namespace, checkpoint["id"]), self._dump(record))
        # Not the highest id: ids follow the clock of whichever worker wrote them.
        latest = ("HSET", _field("latest", namespace), checkpoint["id"])
        self._store([keys.checkpoints(thread_id)], [TTL_SECONDS, *content, *latest])
        return _config(thread_id, namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        thread_id, namespace = _address(config)
        commands: list[str | bytes] = []
        for position, (channel, value) in enumerate(with_masked_errors(writes)):
            field = _field(
                "write", namespace, get_checkpoint_id(config), task_id, WRITES_IDX_MAP.get(channel, position)
            )
            # LangGraph's contract: a task's first result stands, while its error or interrupt is replaced.
            commands += ["HSET" if channel in WRITES_IDX_MAP else "HSETNX", field]
            commands.append(self._dump([task_path, channel, value]))
        self._store([keys.checkpoints(thread_id)], [TTL_SECONDS, *commands])

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, namespace = _address(config)
        fields = self._read(thread_id)
        checkpoint_id = get_checkpoint_id(config) or fields.get(("latest", namespace), b"").decode()
        if ("checkpoint", namespace, checkpoint_id) not in fields:
            return None
        return self._assemble(fields, thread_id, namespace, checkpoint_id)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        wanted = config["configurable"] if config else {}
        threads = {name: self._read(name) for name in ([_address(config)[0]] if config else self._thread_ids())}
        before_id = get_checkpoint_id(before) if before else None
        found = [
            (field[2], thread_id, field[1])
            for thread_id, fields in threads.items()
            for field in fields
            if field[0] == "checkpoint"
            and wanted.get("checkpoint_ns") in (None, field[1])
            and wanted.get("checkpoint_id") in (None, field[2])
            and (before_id is None or field[2] < before_id)
        ]
        newest_first = (
            self._assemble(threads[thread_id], thread_id, namespace, checkpoint_id)
            for checkpoint_id, thread_id, namespace in sorted(found, reverse=True)
        )
        return islice((item for item in newest_first if (filter or {}).items() <= item.metadata.items()), limit)

    def delete_thread(self, thread_id: str) -> None:
        self._client.delete(keys.checkpoints(thread_id))

    async def aput(self, *arguments: Any, **options: Any) -> RunnableConfig:
        return await asyncio.to_thread(self.put, *arguments, **options)

    async def aput_writes(self, *arguments: Any, **options: Any) -> None:
        await asyncio.to_thread(self.put_writes, *arguments, **options)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(self, *arguments: Any, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for item in await asyncio.to_thread(self.list, *arguments, **options):
            yield item

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    def _thread_ids(self) -> set[str]:
        prefix = keys.checkpoints("")
        return {key.decode().removeprefix(prefix) for key in self._client.scan_iter(prefix + "*", _type="hash")}

    def _read(self, thread_id: str) -> Fields:
        stored = cast(dict[bytes, bytes], self._client.hgetall(keys.checkpoints(thread_id)))
        named = ((orjson.loads(field), value) for field, value in stored.items())
        return {tuple(name[1:]): value for name, value in named if name[0] == FORMAT}

    def _assemble(self, fields: Fields, thread_id: str, namespace: str, checkpoint_id: str) -> CheckpointTuple:
        checkpoint, metadata, parent_id = self._load(fields["checkpoint", namespace, checkpoint_id])
        writes = {
            (task_path, *field[3:]): (field[3], channel, value)
            for field, stored in fields.items()
            if field[:3] == ("write", namespace, checkpoint_id)
            for task_path, channel, value in [self._load(stored)]
        }
        return CheckpointTuple(
            config=_config(thread_id, namespace, checkpoint_id),
            checkpoint=checkpoint,
            metadata=metadata,
            parent_config=_config(thread_id, namespace, parent_id) if parent_id else None,
            pending_writes=[writes[order] for order in sorted(writes)],
        )

    def _dump(self, value: object) -> bytes:
        encoding, data = self.serde.dumps_typed(value)
        return encoding.encode() + b":" + data

    def _load(self, stored: bytes) -> Any:
        encoding, _, data = stored.partition(b":")
        return self.serde.loads_typed((encoding.decode(), data))


def _field(*parts: str | int | None) -> bytes:
    return orjson.dumps([FORMAT, *parts])


def _address(config: RunnableConfig) -> tuple[str, str]:
    return str(config["configurable"]["thread_id"]), config["configurable"].get("checkpoint_ns", "")


def _config(thread_id: str, namespace: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}
