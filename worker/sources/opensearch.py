"""Logs from OpenSearch or Elasticsearch."""

from worker.domain.evidence import Call, Gap
from worker.domain.scope import Scope
from worker.domain.tables import LOGS
from worker.settings.log_sources import OpenSearchSettings
from worker.sources.base import Citation, FrameReading, Reading
from worker.sources.http import Backend, HttpSource
from worker.sources.log_reading import LogReading
from worker.sources.opensearch_fields import NAME, Fields, discover
from worker.sources.opensearch_search import IndexSearch


class OpenSearch(HttpSource):
    name = NAME

    def __init__(self, settings: OpenSearchSettings) -> None:
        self._settings = settings
        self._backend = Backend(NAME, settings)
        self._fields: Fields | None = None  # as last seen, which saves a closer look a request

    def logs(self, scope: Scope, audit: list[Call]) -> FrameReading:
        with self._in_turn():
            if reading := self._reading(scope, audit):
                return reading.read()
        detail = "no index matches `index` and has a date of `time_fields` and a text of `message_fields`"
        gap = Gap(source=NAME, kind="empty", detail=detail)
        return Reading(LOGS.to_frame(), lambda evidence: Citation(evidence.name), gaps=[gap])

    def probe(self, scope: Scope) -> set[str]:
        """The services that an investigation would see. Raises SourceError."""
        reading = self._reading(scope, [])
        return reading.services() if reading else set()

    def _reading(self, scope: Scope, audit: list[Call]) -> LogReading | None:
        session, fields, spent = self._backend.session(audit), self._fields, 0
        if not (scope.focus and fields):
            self._fields = fields = discover(session, self._settings)
            spent = 1
        if not (fields.times and fields.present(self._settings.message_fields)):
            return None
        search = IndexSearch(self._backend, session, fields, scope, self._settings)
        return LogReading(search, scope, self._settings, spent=spent)
