"""Just enough PromQL to quote text, narrow a query and take a threshold off.

It works on tokens and leaves the user's text as it is, so `$window` and the functions of VictoriaMetrics pass too.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from worker.domain.masking import mask_text
from worker.domain.text import as_shown

STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`"""
TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<string>{STRING})
    |(?P<matchers>\{{(?:{STRING}|[^"'`{{}}\#])*+\}})
    |(?P<range>\[[\w\s:.$]*\])
    |(?P<number>\.?[0-9](?:[eE][+-]|[\w.])*|(?i:inf|nan)(?![\w:]))
    |(?P<word>[a-zA-Z_:][a-zA-Z0-9_:]*)
    |(?P<operator>[=!<>]=|[-+*/%^<>@(),])""",
    re.VERBOSE,
)
# Where a secret can stand, with what may say that it is one: a selector's matchers, strings in a row, a comment,
# a card's number, and all that follows a brace or a quote which is not closed.
FREE_TEXT = re.compile(
    rf"""\{{(?:{STRING}|[^"'`{{}}]++)*+\}}|(?:(?:{STRING})[\s,]*+)++|\#.*|\d{{13,}}|[{{"'`](?s:.*)"""
)
LABEL_LISTS = {"by", "without", "on", "ignoring", "group_left", "group_right"}
KEYWORDS = LABEL_LISTS | {"and", "or", "unless", "bool", "offset", "atan2"}
COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
MATCHING = re.compile(r"^(on|ignoring)\s*\([^)]*\)\s*(group_(left|right)\s*(\([\w\s,]*\))?)?\s*")
LABEL_LIST = re.compile(rf"(?i)\b({'|'.join(sorted(LABEL_LISTS))})\s*\(([^()]*)\)")
AGGREGATIONS = {"sum", "min", "max", "avg", "count", "group", "stddev", "stdvar", "quantile", "topk", "bottomk"}
# These make a result of other series than those with its labels.
MIXING = {"label_replace", "label_join", "label_set", "scalar", "vector", "absent", "absent_over_time", "count_values"}
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}
MAX_CHARACTERS = 10_000  # of an alert's expression


class NotPromQLError(ValueError):
    pass


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class Selector(NamedTuple):
    name: str
    matchers: str
    start: int
    end: int


def quote(text: str) -> str:
    """A string literal. JSON's escapes are a subset of PromQL's."""
    return json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False)


@lru_cache(1024)
def label(name: str) -> str:
    """A label name. Dotted and non-ASCII ones are quoted, as Prometheus 3 wants them."""
    return name if re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", name) else quote(name)


def literal(text: str) -> str:
    """A pattern for just this text. `re.escape` also escapes characters for which RE2 has no escape."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def one_of(name: str, values: Sequence[str]) -> str:
    """A matcher. The value "" matches series without the label."""
    if len(values) == 1:
        return f"{label(name)}={quote(values[0])}"
    return f"{label(name)}=~{quote('|'.join(map(literal, values)))}"


def union(queries: Sequence[str], tag: str) -> str:
    """Several queries as one. The label `tag` holds the position of the query that a series came from."""
    return " or ".join(f'label_replace({query}, "{tag}", "{n}", "", "")' for n, query in enumerate(queries))


def metric_names(query: str) -> list[str]:
    return list(dict.fromkeys(selector.name for selector in _selectors(query) if selector.name))


def metrics_in(expression: str | None) -> list[str]:
    """Of an alert's expression, which may be absent or in another language."""
    try:
        return metric_names(expression) if expression and len(expression) <= MAX_CHARACTERS else []
    except NotPromQLError:
        return []


def job_in(expression: str | None, metric: str) -> str | None:
    """The one job to which an alert's expression confines a metric."""
    if not expression or metric not in metrics_in(expression):
        return None
    jobs = (re.search(r'\bjob\s*=\s*"([^"\\]+)"', s.matchers) for s in _selectors(expression) if s.name == metric)
    return next((job[1] for job in jobs if job), None)


def longest_range(expression: str | None) -> timedelta:
    """LogQL writes its ranges alike, so what is no token is passed over."""
    ranges = (token[0] for token in TOKEN.finditer((expression or "")[:MAX_CHARACTERS]) if token.lastgroup == "range")
    parts = (re.findall(r"(\d{1,6})(ms|[smhdwy])", text.partition(":")[0]) for text in ranges)
    seconds = max((sum(int(n) * UNIT_SECONDS[unit] for n, unit in part) for part in parts), default=0)
    return timedelta(seconds=min(seconds, UNIT_SECONDS["y"]))


def has_selector(query: str) -> bool:
    return bool(_selectors(query))


def arithmetic(query: str) -> tuple[str, ...]:
    """The query's arithmetic operators, sorted. A multiplication by 100 is "*100"."""
    texts = ["", *(token.text for token in _tokens(query)), ""]
    found = [
        "*100" if text == "*" and "100" in (before, after) else text
        for before, text, after in zip(texts, texts[1:], texts[2:], strict=False)
        if text in ("+", "-", "*", "/", "%", "^")
    ]
    return tuple(sorted(found))


def narrow(query: str, matchers: Sequence[str]) -> str:
    """Add the matchers to every selector."""
    pieces, done = [], 0
    for name, own, start, end in _selectors(query) if matchers else ():
        pieces += [query[done:start], name, "{", ",".join(filter(None, [own, *matchers])), "}"]
        done = end
    return "".join(pieces) + query[done:]


def kept_labels(query: str) -> Callable[[str], bool]:
    """Whether a matcher on a label, added to every selector, only picks among the query's results. In doubt, not."""
    texts = [token.text.lower() if token.kind == "word" else "" for token in _tokens(query)]
    bare = re.sub(STRING, '""', query)
    lists = [(word.lower(), set(re.findall(r"\w+", names))) for word, names in LABEL_LIST.findall(bare)]
    grouped = sum(word in ("by", "without") for word, _ in lists)
    plain = grouped == sum(text in AGGREGATIONS for text in texts) and MIXING.isdisjoint(texts)
    return lambda name: plain and all((name in names) == (word in ("by", "on")) for word, names in lists)


def masked_start(query: str, characters: int) -> str:
    """Part by part, as the parts repeat and are remembered, while a union as a whole is slow to read."""
    query, shown, done = as_shown(query), "", 0
    for match in FREE_TEXT.finditer(query):
        shown, done = shown + query[done : match.start()] + mask_text(match[0]), match.end()
        if len(shown) >= characters:
            return shown[:characters]
    return (shown + query[done:])[:characters]


def label_in(matcher: str) -> str:
    return re.split("[=!]", matcher, maxsplit=1)[0]


def without_comments(query: str) -> str:
    """The query on one line, so that it can stand inside another."""
    tokens = _tokens(query)
    ends = [tokens[0].start, *(token.end for token in tokens)]
    return "".join(" " * (token.start > end) + token.text for token, end in zip(tokens, ends, strict=False))


def sides(query: str) -> tuple[str, str, str]:
    """What a rule measures, its comparison and its threshold: `a / b > 0.1 and b > 5` gives ("a / b", ">", "0.1").

    Where the rule has no one such quantity, this gives the rule as it is, and "" twice.
    """
    tokens = _tokens(query)
    outer = list(_outermost(tokens))
    words = [token.text.lower() for token in outer]
    if words == ["(", ")"] and len(tokens) > 2:
        return sides(query[outer[0].end : outer[1].start].strip())
    if "or" in words or "bool" in words:
        return query, "", ""
    if guard := next((token for token in outer if token.text.lower() in ("and", "unless")), None):
        return sides(query[: guard.start].strip())
    comparisons = [token for token in outer if token.text in COMPARISONS]
    if not comparisons:
        return query, "", ""
    comparison, end = comparisons[0], comparisons[1].start if comparisons[1:] else len(query)
    left, right = query[: comparison.start].strip(), MATCHING.sub("", query[comparison.end : end].strip())
    if has_selector(left):
        return left, comparison.text, right
    return right, comparison.text.translate(str.maketrans("<>", "><")), left


def selectors(query: str) -> list[tuple[str, str, bool]]:
    """Each selector's metric, its text, and whether a range follows it."""
    return [(s.name, query[s.start : s.end], query[s.end :].lstrip().startswith("[")) for s in _selectors(query)]


def _tokens(query: str) -> list[Token]:
    tokens, position, depth = [], 0, 0
    while position < len(query):
        match = TOKEN.match(query, position)
        if not match or (depth := depth + (match[0] == "(") - (match[0] == ")")) < 0:
            raise NotPromQLError(f"unexpected {query[position]!r} at character {position + 1}")
        # MetricsQL's {a="1" or b="2"} would let its first half escape the matchers that we add.
        if match.lastgroup == "matchers" and re.search(r'"\s*or\b', re.sub(STRING, '"', match[0]), re.IGNORECASE):
            raise NotPromQLError("`or` stands inside braces")
        if match.lastgroup != "space":
            tokens.append(Token(match.lastgroup or "", match[0], *match.span()))
        position = match.end()
    if depth or not tokens:
        raise NotPromQLError("it is incomplete")
    return tokens


def _outermost(tokens: Sequence[Token]) -> Iterator[Token]:
    depth = 0
    for token in tokens:
        depth -= token.text == ")"
        if not depth:
            yield token
        depth += token.text == "("


@lru_cache(512)  # the catalog's queries are the same for every alert
def _selectors(query: str) -> tuple[Selector, ...]:
    return tuple(_find_selectors(query))


def _find_selectors(query: str) -> Iterator[Selector]:
    tokens = [*_tokens(query), Token("end", "", len(query), len(query))]
    at = 0
    while (token := tokens[at]).kind != "end":
        word, after = token.text.lower(), tokens[at + 1]
        is_name = token.kind == "word" and word not in KEYWORDS and after.text.lower() not in ("(", "by", "without")
        if word in LABEL_LISTS and after.text == "(":
            at = next(index for index in range(at, len(tokens)) if tokens[index].text == ")")
        elif is_name and after.kind == "matchers":
            yield Selector(token.text, _inside(after), token.start, after.end)
            at += 1
        elif is_name:
            yield Selector(token.text, "", token.start, token.end)
        elif token.kind == "matchers":
            yield Selector("", _inside(token), token.start, token.end)
        at += 1


def _inside(braces: Token) -> str:
    return braces.text[1:-1].strip().removesuffix(",")
