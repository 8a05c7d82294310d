"""The whole graph."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime

from worker.domain.deadline import within
from worker.domain.report import Step
from worker.graph.nodes.critic import critic, verdict
from worker.graph.nodes.inquire import inquire
from worker.graph.nodes.rag import rag
from worker.graph.nodes.rank import after_ranking, rank
from worker.graph.nodes.recall import recall
from worker.graph.nodes.research import research
from worker.graph.nodes.specialists import deploy_sp, log_sp, metric_sp, trace_sp
from worker.graph.nodes.synthesizer import synthesizer
from worker.graph.nodes.triage import triage
from worker.graph.nodes.writeback import writeback
from worker.graph.services import Services
from worker.graph.state import SPECIALISTS, RcaState, news

Graph = CompiledStateGraph[RcaState, Services, RcaState, RcaState]
Node = Callable[[RcaState, Runtime[Services]], RcaState]

# The share of an attempt's deadline by which a node must have read its sources. The rest is for the analysis, the
# model and publishing.
READ_BY = {"triage": 1 / 8, **dict.fromkeys(SPECIALISTS, 5 / 8), "research": 3 / 4, "inquire": 3 / 4}


def build_graph(saver: BaseCheckpointSaver[Any] | None = None) -> Graph:
    graph = StateGraph(RcaState, context_schema=Services)
    specialists = (trace_sp, metric_sp, deploy_sp, log_sp)
    for node in (triage, recall, *specialists, rank, research, inquire, rag, synthesizer, critic, writeback):
        graph.add_node(node.__name__, partial(_timed, node))

    graph.add_edge(START, "triage")
    graph.add_conditional_edges("triage", lambda state: state.get("need_full_dag", False), {True: "recall", False: END})
    for specialist in SPECIALISTS:
        graph.add_edge("recall", specialist)
    graph.add_edge(list(SPECIALISTS), "rank")
    graph.add_conditional_edges("rank", after_ranking)
    graph.add_edge("research", "rank")
    graph.add_conditional_edges("inquire", lambda state: state["inquiry"]["done"], {True: "rank", False: "inquire"})
    graph.add_edge("rag", "synthesizer")
    graph.add_edge("synthesizer", "critic")
    graph.add_conditional_edges("critic", verdict, {"pass": "writeback", "retry": "synthesizer", "cap": END})
    graph.add_edge("writeback", END)
    return graph.compile(checkpointer=saver)


def _timed(node: Node, state: RcaState, runtime: Runtime[Services]) -> RcaState:
    """Bounds the node's readings, and adds its run to the thread's path."""
    started_at, started = runtime.context.clock(), time.perf_counter()
    with within(runtime.context.seconds_until(READ_BY.get(node.__name__, 1))):
        update = node(state, runtime)
    step = Step(node=node.__name__, started_at=started_at, seconds=round(time.perf_counter() - started, 4))
    runtime.context.meter.node_finished(step.node, step.seconds)
    return {**news(update, state), "path": [step.model_dump(mode="json")]}
