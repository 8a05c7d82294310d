"""One model of the system, from what each specialist saw of it."""

from collections.abc import Sequence
from typing import NamedTuple

from worker.domain.entities import Entity, Relation
from worker.domain.evidence import ALERTS, Finding, Observation
from worker.domain.names import Names
from worker.domain.scope import Scope
from worker.topology.peers import Peers
from worker.topology.twins import twins


class System(NamedTuple):
    entities: dict[str, Entity]
    relations: set[Relation]
    findings: list[Finding]
    measured: set[str]  # the entities that have metrics, spans or logs
    aliases: dict[str, str]
    names: Names
    renamed: list[Finding]
    known: frozenset[str] = frozenset()  # the names that a source has; `entities` also gets the alerts' subjects
    passed_over: int = 0

    def for_alert(self, fingerprint: str, scope: Scope) -> tuple["System", Scope]:
        """As one of a thread's alerts sees it. That alert is no evidence for itself, nor are the others' expressions.

        Its subject gets the name that it has here: a pod's name, or an address, is only a hint at that.
        """
        name = self.names.of(Entity(scope.subject or "", scope.namespace or self.names.home)) or scope.subject
        name = self.aliases.get(name or "", name)
        own = [f.model_copy(update={"subject": name or f.subject}) for f in self.findings if f.alert == fingerprint]
        rest = [f for f in self.findings if not f.alert and (f.source, f.subject) != (ALERTS, name)]
        system = self._replace(findings=[*rest, *own], renamed=[*self.renamed, *(own if name != scope.subject else ())])
        return system, scope.model_copy(update={"subject": name})


def combine(observations: Sequence[Observation], scope: Scope) -> System:
    """A source cannot know that another has a namesake of its entity, so all are named again, together."""
    telemetry = [entity for seen in observations if seen.signal != "changes" for entity in seen.entities.values()]
    names = Names(telemetry, scope, [entity for seen in observations for entity in seen.entities.values()])
    same, passed_over = twins(observations), max((seen.passed_over for seen in observations), default=0)
    system = System(names.entities, set(), [], set(), dict(same), names, [], passed_over=passed_over)
    products, addresses = dict[str, str](), dict[str, list[str]]()
    for seen in observations:
        # A name that a source has qualified stays: only that source saw its namesake.
        own = {
            name: same.get(name) or names.of(entity._replace(name=name) if "/" in name else entity)
            for name, entity in seen.entities.items()
        }
        new = {old: name for old, name in own.items() if name and name != old}
        system.relations.update(
            r._replace(source=new.get(r[0], r[0]), target=new.get(r[1], r[1])) for r in seen.relations
        )
        system.measured.update(name for name in own.values() if name and seen.signal != "changes")
        system.aliases.update(seen.aliases)
        products = {new.get(name, name): product for name, product in seen.products.items()} | products
        for name, hosts in seen.addresses.items():
            addresses.setdefault(new.get(name, name), []).extend(hosts)
        for finding in seen.findings:
            ends = {
                field: new[name] for field in ("subject", "peer", "caller") if (name := getattr(finding, field)) in new
            }
            if ends:
                summary = finding.summary.replace(finding.subject, ends.get("subject", finding.subject), 1)
                system.renamed.append(finding := finding.model_copy(update=ends | {"summary": summary}))
            if own.get(finding.subject, finding.subject):
                system.findings.append(finding)
    return _with_peers(system, Peers(system.entities, products, addresses, system.findings, not names.home))


def _with_peers(system: System, peers: Peers) -> System:
    findings = [peers.placed(finding) for finding in system.findings]
    system.renamed.extend(new for old, new in zip(system.findings, findings, strict=True) if new is not old)
    system.relations.update(Relation(f.caller, f.subject, origin="partial") for f in findings if f.address and f.caller)
    system.relations.update(list(peers.relations(system.relations)))
    return system._replace(findings=findings, known=frozenset(system.entities))
