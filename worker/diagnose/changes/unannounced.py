"""A release of which no source of changes has told, though its replicas are in trouble and show their version."""

from collections.abc import Sequence
from datetime import UTC

from worker.checks.inputs.changes import Changes
from worker.checks.run import run_checks
from worker.diagnose.changes.rollout import ROLLOUTS, STARTS_S
from worker.domain.evidence import Effect, Finding
from worker.domain.rows import ChangeRow
from worker.domain.scope import Scope


def unannounced(findings: Sequence[Finding], scope: Scope) -> list[Finding]:
    told = [(f.subject, f.onset) for f in findings if f.effect == Effect.CHANGE and f.name in ROLLOUTS and f.onset]
    found = list[Finding]()
    for ill in (f for f in findings if not f.is_comparison):
        if not (ill.replicas and ill.replicas.apart == "version" and (started := ill.replicas.started)):
            continue
        if not any(name == ill.subject and abs((started - at).total_seconds()) <= STARTS_S for name, at in told):
            told.append((ill.subject, started))
            row = ChangeRow(started.astimezone(UTC), ill.subject, version=ill.version)
            (change,) = run_checks([Changes([row], scope)])
            seen = ill.model_dump(include={"source", "query", "link"})
            found.append(change.model_copy(update=seen | {"id": f"v{len(found) + 1}", "signal": "changes"}))
    return found
