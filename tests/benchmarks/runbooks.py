"""How often runbook search finds an alert's page.

    python -m tests.benchmarks.runbooks FOLDER

FOLDER holds `pages/` and `alerts.json`, a list of {alertname, annotations, page}. Embeddings are used if the
environment configures them.
"""

import json
import re
import sys
import time
from collections import Counter
from pathlib import Path

from worker.runtime.offline import open_runbooks
from worker.settings import Settings


def wording(alert, fields=("summary", "description")):
    return re.sub(r"\{\{.*?\}\}", " ", " ".join(alert["annotations"].get(field, "") for field in fields))


def main(folder):
    alerts = json.loads((folder / "alerts.json").read_text())
    runbooks = open_runbooks(Settings(runbooks={"path": folder / "pages"}))
    started = time.perf_counter()
    runbooks.search("")
    print(f"{len(alerts)} alerts; index built in {time.perf_counter() - started:.2f} s")
    queries = {
        "name": lambda alert: alert["alertname"],
        "runbook_url": lambda alert: alert["annotations"]["runbook_url"],
        "summary + description": wording,
        "summary": lambda alert: wording(alert, ["summary"]),
        "description": lambda alert: wording(alert, ["description"]),
    }
    for label, query in queries.items():
        found = [(alert["page"], [passage.page for passage in runbooks.search(query(alert), 3)]) for alert in alerts]
        first, three = (sum(page in pages[:depth] for page, pages in found) for depth in (1, 3))
        print(f"{label:24}first {first / len(alerts):4.0%}   among three {three / len(alerts):4.0%}")
        for page, pages in found if query is wording else ():
            if pages[:1] != [page]:
                print(f"    wanted {page}, got {pages[:1]}")
    quoted = Counter()
    for alert in alerts:
        passages = runbooks.for_alert("", None, wording(alert))
        own = runbooks.for_alert(alert["alertname"], None, "")
        quoted["nothing" if not passages else "right" if passages[0].text == own[0].text else "another page"] += 1
    print("quoted, with neither name nor URL:", dict(quoted))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
