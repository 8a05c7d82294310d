"""The log lines that name a fault, in bursts: one for each service, fault and address."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from typing import NamedTuple

import numpy as np

from worker.checks.base import Draft, quoted
from worker.detect.addresses import STATEMENT, address_in
from worker.detect.shifts import OVER_S, Floats, sure
from worker.detect.spells import MIN_HITS, UNREAD_S, last_burst
from worker.domain import polars as pl
from worker.domain.masking.statements import without_literals
from worker.domain.moments import when
from worker.domain.package_data import packaged_yaml
from worker.domain.products import PRODUCTS, Address
from worker.domain.quantities import counted
from worker.domain.resolve import EXPORTER
from worker.domain.scope import Scope

READ_CHARS, LEAD_IN_CHARS, QUOTED_CHARS = 1500, 150, 290
MAX_GROUPS, PARSED = 60, 24  # groups of lines with the same telling words, and lines of each
FLOOD = 10_000  # lines
LINES_HALF = 2.0  # the count that is half sure
ALL_ALONG = 0.2  # the weight of a line that is no news
SOME_ERRORS = 0.1  # of a service's error lines meanwhile: a smaller part does not account for the rest
# Unicode's classes are so large that Polars would fall back on an engine that is 200 times slower.
IN_ASCII = {r"\b": r"(?-u:\b)", r"\d": "[0-9]", r"\w": "[[:word:]]", r"\W": "[[:^word:]]"}
URL_FIELD = r"""[ "](?:url|uri|referr?er|origin)"?[:=] ?"?(https?://[^/"\s]+)"""
STANDING = {  # what is logged once when it begins, and the line that ends it
    "still waiting for|holding the lock": r"acquired \w+Lock|cancel|terminating|deadlock",
    "resource limit alarm set": "alarm cleared",
}


class _Pattern(NamedTuple):
    check: str
    product: str
    text: str

    def search(self, line: str) -> re.Match[str] | None:
        return re.search(self.text, line, re.IGNORECASE | re.ASCII)


class ErrorLines:
    def __init__(self, lines: pl.DataFrame, errors: pl.DataFrame, scope: Scope) -> None:
        """`errors` has the service and the time of each line that reports an error."""
        self._errors = errors
        self.scope, self._times = scope, _times_read(lines["t"], errors["t"], scope)
        self._found: dict[tuple[str, str, Address | None], list[tuple[list[float], str, str]]] = defaultdict(list)
        self.lines = lines = lines.select("service", "t", pl.col("message").str.slice(0, READ_CHARS))
        message = pl.col("message")
        anything = "(?i)" + "|".join(pattern.text for pattern in _patterns())
        anything = re.sub(r"\\[bdwW]", lambda escape: IN_ASCII[escape[0]], anything)
        marked = lines.with_columns(telling=message.str.contains(anything))
        telling, self._sites = marked.filter("telling").sort("t", "message"), _own_sites(marked)
        words = message.str.extract_all(anything).list.join(" ").str.replace_all(r"\d+", "")
        groups = telling.group_by("service", words=words).agg("t", message)
        largest = groups.sort(-pl.col("t").list.len().cast(pl.Int64), "service", "words").head(MAX_GROUPS)
        for service, times, messages in zip(largest["service"], largest["t"], largest["message"], strict=True):
            if not EXPORTER.fullmatch(service):  # what an exporter cannot do harms nobody, and its metrics say so too
                self._add(service, times.to_numpy(), messages)

    def _add(self, service: str, times: Floats, messages: pl.Series) -> None:
        """Only a few of the lines with the same words are parsed. Each stands for its share of those around it."""
        picks = np.unique(np.linspace(0, len(times) - 1, PARSED).round().astype(int)).tolist()
        alike = defaultdict(list)
        for number, line in enumerate(messages.gather(picks)):
            if found := next(((p, m) for p in _patterns() if (m := p.search(line))), None):
                (check, product, *_), match = found
                served = re.search(URL_FIELD, line)
                text = line.replace(served[1], "") if served and served[1] in self._sites.get(service, ()) else line
                address = None if product == "own" else address_in(text, product if product in PRODUCTS else "")
                alike[check, service, address].append((number, line, match[0]))
        for key, parsed in alike.items():
            (first, *_), (last, line, phrase) = parsed[0], parsed[-1]
            if len(picks) == len(times):
                own = times[[number for number, *_ in parsed]]
            else:
                own = times[picks[first] : picks[last] + 1][::-1][:: round((last - first + 1) / len(parsed))][::-1]
            self._found[key].append((own.tolist(), line, phrase))

    def bursts(self, check: str, strength: float) -> Iterator[Draft]:
        """Each is about the service that logged it, until its `address` has been looked up."""
        for (_, service, address), shapes in (entry for entry in self._found.items() if entry[0][0] == check):
            hits = np.sort(np.concatenate([times for times, *_ in shapes]))
            _, line, phrase = max(shapes, key=lambda shape: (shape[0][-1], shape[1]))
            standing = self._stands(service, line, hits[-1])
            if not (burst := last_burst(hits, self._times, 1 if standing else MIN_HITS)):
                continue
            burst = burst._replace(until=None) if standing else burst
            meanwhile = pl.col("t").is_between(burst.onset or -np.inf, burst.until or 0)
            part = min(1, burst.lines / SOME_ERRORS / (self._errors.filter(meanwhile, service=service).height or 1))
            onset, until = (None if t is None else self.scope.end + timedelta(seconds=t) for t in burst[:2])
            about = f" about {quoted(str(address))}" if address and address.host else ""
            since = f"since {when(onset, self.scope)}" if onset else "as it has all along"
            phrase = quoted(phrase.strip(), 80)
            yield Draft(
                subject=service,
                address=address and address._replace(host=quoted(address.host)),
                name=phrase,
                summary=f'{service} has logged {counted(burst.lines, "line")} with "{phrase}"{about} {since}.',
                sample=excerpt(line, phrase),
                onset=onset,
                until=until,
                strength=strength
                * sure(burst.lines + 2 * MIN_HITS * standing, LINES_HALF)
                * (max(part, ALL_ALONG) if onset else ALL_ALONG),
            )

    def _stands(self, service: str, line: str, since: float) -> bool:
        """In a flood, the line that ends it may not have been read."""
        end = next((end for start, end in STANDING.items() if re.search(start, line)), None)
        later = self.lines.filter(pl.col("t") >= since, service=service)["message"]
        return end is not None and len(self.lines) < FLOOD and not later.str.contains(end).any()


def _own_sites(lines: pl.DataFrame) -> dict[str, set[str]]:
    """A `url` whose host a service's ordinary lines have too is that of a request it served, and no callee."""
    ordinary = lines.filter(pl.col("telling").any().over("service"), ~pl.col("telling"))
    sites = ordinary.select("service", site=pl.col("message").str.extract(URL_FIELD)).drop_nulls().unique()
    return {service: set(own) for service, own in sites.group_by("service").agg("site").iter_rows()}


def _times_read(lines: pl.Series, errors: pl.Series, scope: Scope) -> Floats:
    """Of a flood only some stretches are read. Where little but errors is logged, a silence is a good time."""
    seconds = np.unique(np.append(lines.round().to_numpy(), 0))
    if len(lines) >= FLOOD:
        return seconds
    terse = len(seconds) - errors.round().n_unique() < OVER_S
    return np.arange(min(seconds[0], (scope.start - scope.end).total_seconds() if terse else 0), UNREAD_S, UNREAD_S)


def excerpt(line: str, phrase: str) -> str:
    """Masked, and short enough to be quoted with the phrase in it."""
    line = " ".join(quoted(line, READ_CHARS).split())
    if statement := STATEMENT.search(line):
        line = line[: statement.start(1)] + without_literals(statement[1])
    start = max(0, line.find(phrase) - LEAD_IN_CHARS) if len(line) > QUOTED_CHARS else 0
    return "…" * bool(start) + line[start : start + QUOTED_CHARS] + "…" * (len(line) > start + QUOTED_CHARS)


@cache
def _patterns() -> list[_Pattern]:
    checks = packaged_yaml(__package__, "error_lines.yaml")
    return [
        _Pattern(check, product, text.replace(" |", "|"))
        for check, own in checks.items()
        for product, text in own.items()
    ]
