"""Whom a call was meant for when no span of the callee answers it. Its own name is often just "HTTP GET"."""

from __future__ import annotations

from collections import Counter, defaultdict

from worker.detect.shifts import MIN_EVENTS
from worker.domain import polars as pl

USUALLY = 0.5  # of its earliest spans, this share must have been answered for an operation to count as a call
STILL_ANSWERS = 0.02  # the odds of a callee that answers as often as ever, against one that fell silent
PLACE = ["parent_step", "step", "turn"]  # where a call is made: in which operation, under what name, as which in a row


def address_calls(tree: pl.DataFrame) -> pl.DataFrame:
    """Fill in `callee` of the calls that nothing answered, and mark these as `unanswered`."""
    tree = tree.with_columns(unanswered=pl.col("children") == 0)
    if tree["peer"].null_count() < len(tree):
        tree = _by_peer(tree)
    return _by_habit(tree).with_columns(pl.col("unanswered") & pl.col("callee").is_not_null())


def _by_peer(tree: pl.DataFrame) -> pl.DataFrame:
    """A peer is often an address. Where calls to it were answered, the service that answered is its name."""
    answers = tree.drop_nulls(["peer", "callee"]).group_by("peer").agg(pl.col("callee").unique())
    services = set(tree["service"].unique())
    # Behind a proxy's address are many services: it names none.
    names = {peer: callees[0] if len(callees) == 1 else None for peer, callees in answers.iter_rows()}
    for peer in tree["peer"].drop_nulls().unique():
        host = peer.partition(":")[0]
        names.setdefault(peer, next((name for name in (host, host.partition(".")[0]) if name in services), peer))
    named = pl.col("peer").replace_strict(names, default=None, return_dtype=pl.String)
    outgoing = pl.col("unanswered") & (named != pl.col("service"))
    return tree.with_columns(callee=pl.coalesce("callee", pl.when(outgoing).then(named)))


def _by_habit(tree: pl.DataFrame) -> pl.DataFrame:
    """Of the services that answered at this place before, the one that the request has not heard from."""
    answered = pl.col("callee").is_not_null() & ~pl.col("unanswered")
    unknown = pl.col("callee").is_null() & pl.col("unanswered")
    steps = tree.group_by("step").agg(answered=answered.sum(), unknown=unknown.sum())
    steps = steps.filter(pl.col("answered") >= MIN_EVENTS / 2, pl.col("unknown") > 0)
    if steps.is_empty():
        return tree
    calls = (
        tree.select(
            "trace", "span", "parent", "step", "t", "callee", "unanswered", pl.col("parent_step").fill_null(2**31)
        )
        .join(steps, on="step", how="semi")
        .sort("t", "callee", "span")
        .with_columns(turn=pl.int_range(pl.len()).over("parent", "step") * pl.col("parent").is_not_null())
    )
    # Calls to something that is not traced were never answered.
    habitual = calls.filter(answered.head(pl.len() // 4 + 1).mean().over(PLACE) >= USUALLY)
    habits: dict[tuple[int, ...], Counter[str]] = defaultdict(Counter)
    for *place, callee, count in habitual.filter(answered).group_by(*PLACE, "callee").len().iter_rows():
        habits[tuple(place)][callee] = count
    heard = calls.filter(answered).group_by("parent").agg(heard=pl.col("callee").unique())
    lost = habitual.filter(unknown).join(heard, on="parent", how="left")
    silence = _silence(calls.with_columns(answered=answered), lost)

    # One request often leaves a choice; all of them together seldom do.
    votes: dict[str, float] = defaultdict(float)
    options = {}
    for span, parent_step, step, turn, others in lost.select("span", *PLACE, "heard").iter_rows():
        habit = habits[parent_step, step, turn]
        names = options[span] = [name for name in habit if name not in (others or ())] or list(habit)
        odds = [habit[name] * (silence[step, name] ** 2 + STILL_ANSWERS) for name in names]
        for name, chance in zip(names, odds, strict=True):
            votes[name] += chance / sum(odds)
    guesses = [
        (span, max(names, key=lambda name: (round(votes[name], 6), name))) for span, names in options.items() if names
    ]
    guessed = pl.DataFrame(guesses, schema={"span": pl.UInt64, "guess": pl.String}, orient="row")
    return tree.join(guessed, on="span", how="left").with_columns(callee=pl.coalesce("callee", "guess")).drop("guess")


def _silence(calls: pl.DataFrame, lost: pl.DataFrame) -> dict[tuple[int, str], float]:
    """For each step and callee, the part (0 to 1) of its usual answers that is missing while calls get lost."""
    periods = lost.group_by("step").agg(first=pl.col("t").quantile(0.1), middle=pl.col("t").median())
    calls = calls.join(periods, on="step").with_columns(
        early=pl.col("t") < pl.col("first"), late=pl.col("t") >= pl.col("middle")
    )
    requests = {period: pl.col("trace").filter(period).n_unique().over("step") for period in ("early", "late")}
    shares = (
        calls.with_columns((pl.col(period) / count.clip(1)).alias(period) for period, count in requests.items())
        .filter("answered")
        .group_by("step", "callee")
        .agg(pl.col("early", "late").sum())
    )
    return {(step, name): max(0.0, 1 - late / early) if early else 0.0 for step, name, early, late in shares.rows()}
