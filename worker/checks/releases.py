"""Deploys and other changes. Whether one is to blame is for the ranker to say: it sees the symptoms."""

from collections import Counter
from collections.abc import Iterator

from worker.checks.base import MAX_SAMPLE_CHARS, check, label, quoted
from worker.checks.inputs.changes import Changes
from worker.domain.evidence import Effect, Finding
from worker.domain.rows import ChangeRow

# kind -> how often such a change is a cause rather than routine or a response, the fault, and its sentence
KINDS = {
    "deploy": (1.0, "deploy", "was deployed"),
    "config": (1.0, "deploy", "had its configuration changed"),
    "rollback": (0.8, "deploy", "was rolled back"),
    "restart": (0.4, "restarts", "was restarted"),
    "scale": (0.3, "saturation", "was scaled"),
    "event": (0.2, "errors", "had an event"),
}
OTHER = (0.8, "deploy", "was changed")  # such as a feature flag or a migration
AGED, AGED_S = 0.2, 3600  # a change loses this part of its strength in this long: among equals, the newest comes first
PER_SERVICE = 6  # of each kind, so that one busy autoscaler does not crowd out the rest
RELEASES = 30  # the same for what people have done: the guilty one may lie before many attempts to mend it
MAX_CHANGES = 1000


@check(Effect.CHANGE, "deploy", "a change of {subject}")
def change(changes: Changes) -> Iterator[Finding]:
    def age(row: ChangeRow) -> float:
        return (changes.scope.end - row.time).total_seconds()

    def strength(row: ChangeRow) -> float:
        return KINDS.get(_kind(row), OTHER)[0] * (1 - AGED * min(age(row) / AGED_S, 1))

    counts, chosen = Counter[tuple[str, str]](), []
    for row in sorted(changes.rows, key=lambda row: (-strength(row), age(row), row.order)):
        counts[own := (row.service, _kind(row))] += 1
        if counts[own] <= (RELEASES if KINDS.get(_kind(row), OTHER)[0] >= OTHER[0] else PER_SERVICE):
            chosen.append(row)
    for row in chosen[:MAX_CHANGES]:
        version, (_, fault, happened) = label(row.version or ""), KINDS.get(_kind(row), OTHER)
        yield Finding(
            subject=row.service,
            fault=fault,
            name=quoted(_kind(row)),
            summary=f"{row.service} {happened}" + (f" (version {version})." if version else "."),
            onset=row.time,
            strength=strength(row),
            sample=quoted(row.description or "", MAX_SAMPLE_CHARS) or None,
            version=version or None,
            commit=row.link,
        )


def _kind(row: ChangeRow) -> str:
    return (row.kind or "deploy").lower()
