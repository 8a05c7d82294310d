import pytest

from worker.domain import promql
from worker.domain.masking import MASK


@pytest.mark.parametrize(
    ("query", "narrowed"),
    [
        ("up", "up{F}"),
        ('{__name__="up",}', '{__name__="up",F}'),
        ('rate(a{x="}"}[5m] offset 1h)', 'rate(a{x="}",F}[5m] offset 1h)'),
        ("sum by (job) (a) / on (job) group_left (x) b:c", "sum by (job) (a{F}) / on (job) group_left (x) b:c{F}"),
        ("sum(a) WITHOUT (job) > bool 1e-3 unless info", "sum(a{F}) WITHOUT (job) > bool 1e-3 unless info{F}"),
        ('label_replace(a, "b", "$1", "c", "d{e}") < Inf', 'label_replace(a{F}, "b", "$1", "c", "d{e}") < Inf'),
        ("max_over_time(a {}[5m:10s] @ end())", "max_over_time(a{F}[5m:10s] @ end())"),
        ('{"http.server.duration", "服务"="甲"}', '{"http.server.duration", "服务"="甲",F}'),
    ],
)
def test_matchers_reach_every_selector_and_nothing_else(query, narrowed):
    assert promql.narrow(query, ["F"]) == narrowed


@pytest.mark.parametrize(
    ("rule", "measured", "comparison"),
    [
        ("a / b > 0.05", "a / b", ">"),
        ("((a > (14.4 * 0.001)))", "a", ">"),
        ("(a) > (b)", "(a)", ">"),
        ("0.9 > a", "a", "<"),
        ('a{x=">"} >= 1 and on (job) b > 5', 'a{x=">"}', ">="),
        ("(a == 0) unless b", "a", "=="),
        ("count(a > 1) > 2", "count(a > 1)", ">"),
        ("a > 1 or b > 2", "a > 1 or b > 2", ""),
        ("a > bool 1", "a > bool 1", ""),
        ("absent(up == 1)", "absent(up == 1)", ""),
    ],
)
def test_a_threshold_comes_off_only_where_one_quantity_remains(rule, measured, comparison):
    assert promql.sides(rule)[:2] == (measured, comparison)


@pytest.mark.parametrize("text", ['{app="a"} |= "error"', "up) or (other", 'a{x="1" or y="2"}', 'a{x="', "(", " "])
def test_other_languages_and_fragments_are_refused(text):
    with pytest.raises(promql.NotPromQLError):
        promql.narrow(text, ["F"])


def test_a_comment_cannot_swallow_what_follows_the_query():
    assert promql.without_comments('sum(a{x="#"})  # all\r\n  > 1 # of them') == 'sum(a{x="#"}) > 1'


@pytest.mark.parametrize(
    ("name", "matcher"),
    [("k8s.cluster", '"k8s.cluster"="v"'), ("集群", '"集群"="v"'), ('a"} or {b', r'"a\"} or {b"="v"')],
)
def test_unusual_label_names_are_quoted(name, matcher):
    assert promql.one_of(name, ["v"]) == matcher


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("up == 0", True),
        ("sum by (namespace, job) (rate(a[1m])) / sum(rate(b[1m])) by (job, namespace)", True),
        ("histogram_quantile(0.9, sum without (pod) (rate(a_bucket[1m])))", True),
        ("a * on (namespace, pod) group_left (team) b", True),
        ('a{path="sum(x)"}', True),
        ("sum by (namespace) (a) / sum(a)", False),
        ("sum by (job) (a)", False),
        ("sum without (namespace) (a)", False),
        ("a * on (pod) group_left (namespace) b", False),
        ("a / ignoring (namespace) b", False),
        ('label_replace(a, "namespace", "$1", "ns", "(.*)")', False),
        ("topk(3, a)", False),
        ("a > scalar(b)", False),
        ("absent(a)", False),
    ],
)
def test_a_query_is_narrowed_only_by_a_label_that_passes_through_it(query, kept):
    assert promql.kept_labels(query)("namespace") == kept


@pytest.mark.parametrize(
    "query",
    [
        'up{job="a",password="Tr0ub4dor3x"}',
        "up{api_key = 'Tr0ub4dor3x'}",
        'up{"db.password"="Tr0ub4dor3x"}',
        'up{instance=~"a|postgres://app:Tr0ub4dor3x@db"}',
        'label_replace(up, "dsn", `redis://:Tr0ub4dor3x@cache`, "", "")',
        'up{name="DB_PASSWORD",value="Tr0ub4dor3x"}',
        'label_replace(up, "password", "Tr0ub4dor3x", "", "")',
        "up # password=Tr0ub4dor3x",
        'up{url="https://app:Tr0ub4dor3x@host',
    ],
)
def test_an_audited_query_keeps_no_part_of_a_secret_wherever_it_is_cut(query):
    assert MASK in promql.masked_start(query, 100)
    assert not any("Tr" in promql.masked_start(query, length) for length in range(len(query) + 1))


def test_an_audited_query_without_secrets_is_as_it_was_sent():
    query = r'sum by (pod) (rate(a{pod=~"cart\\.x(-\\d+)?",code!="5.."}[2m])) > 0'
    assert (promql.masked_start(query, 100), promql.masked_start(query, 30)) == (query, query[:30])
