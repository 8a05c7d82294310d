from langgraph.runtime import Runtime

from worker.diagnose.ranking import diagnose
from worker.graph.closer_look import Look, as_research, plan
from worker.graph.examination import examine
from worker.graph.inspecting import inspect, worth_inspecting
from worker.graph.services import Services
from worker.graph.state import RcaState, as_json, diagnosis_in, observations_in, scope_in
from worker.topology.system import combine


def research(state: RcaState, runtime: Runtime[Services]) -> RcaState:
    """Look into suspect databases; read back to the trouble's start, then the top suspects' logs and traces. Once."""
    services, diagnosis, scope, first = runtime.context, diagnosis_in(state), scope_in(state), observations_in(state)
    sources, found = services.sources(state["cluster"]), inspect(worth_inspecting(diagnosis, scope, services))

    def take(looks: list[Look]) -> list[Look]:
        for look in looks:
            found.append(as_research(examine(look.signal, sources, look.scope, services), look, found))
        return looks

    looks = take(plan(scope, first, diagnosis, sources))
    if any(look.signal == "metrics" for look in looks):
        diagnosis = diagnose(*combine([*first, *found], scope).for_alert(state["alerts"][0]["fingerprint"], scope))
        take(plan(scope, [*first, *found], diagnosis, sources, wide=False))
    return {"research_finding": list(map(as_json, found)), "researched": True}
