"""What the queue is compared with: tasks for a stock Celery worker and, when run, a producer that only does XADD."""

import secrets
import threading
import time
from functools import cache
from unittest.mock import patch

from celery import Celery

from worker.checkpoints.choice import open_saver
from worker.graph import builder
from worker.settings import load_settings
from worker.store.connection import connect

DONE = "done"  # a counter of finished tasks
ROUTES = {
    "triage": {"need_full_dag": True},
    "rank": {"need_research": False, "need_inquiry": False},
    "critic": {"critique_passed": True},
}

settings = load_settings()
client = connect(settings)
building = threading.Lock()
app = Celery(broker=settings.redis_url.get_secret_value())


@cache
def empty_graph():
    """The product's topology. A node returns only what the edges need to take the usual route."""
    with patch.object(builder, "_timed", lambda node, _state: ROUTES.get(node.__name__, {})):
        return builder.build_graph(open_saver(client))


@app.task(name="empty")
def empty(state, seconds=0):
    with building:
        graph = empty_graph()
    graph.invoke(state, {"configurable": {"thread_id": secrets.token_hex(8)}}, durability="sync")
    time.sleep(seconds)
    client.incr(DONE)


if __name__ == "__main__":
    from producers import cli, server
    from worker.store.admission import Admission, Receipt

    def only_xadd(_self, body, *_):
        return Receipt(thread_id=client.xadd("bodies", {"body": body}).decode(), outcome="queued")

    with patch.object(server, "parse_notification", bytes), patch.object(Admission, "admit", only_xadd):
        cli.main()
