"""Error lines as mechanisms, in the words of other drivers than the lab's."""

import random
from datetime import timedelta

import polars as pl
import pytest

from tests.support.simulation_telemetry import scope_for
from tests.support.tables import observe
from worker.checks.run import run_checks
from worker.detect.addresses import address_in
from worker.diagnose.ranking import diagnose
from worker.domain.masking.statements import without_literals
from worker.domain.sessions import Activity, Session
from worker.domain.tables import CHANGES, LOGS, METRICS
from worker.topology.system import combine

SCOPE = scope_for().model_copy(update={"subject": "web", "namespace": None, "expression": None})
FAULT = range(-200, 0, 2)
REFUSED = (
    "2026/03/01 12:00:00 [error] 7#7: *9 connect() failed (111: Connection refused) while connecting to upstream, "
    'client: 10.0.0.9, server: _, request: "GET / HTTP/1.1", upstream: "http://10.0.0.2:8000/", host: "shop"'
)
NO_COLUMN = 'ERROR psycopg2.errors.UndefinedColumn: column "total" does not exist'


def at(seconds):
    return SCOPE.end + timedelta(seconds=seconds)


def causes(*said, down=None, deployed=None):
    """Each of `said` is a service, its line and the times. `down` is the target that stops answering."""
    rows = [(at(t), "web", "INFO served", None, None) for t in range(-1500, 0, 2)]
    rows += [(at(t), service, line, None, None) for service, line, times in said for t in times]
    scrapes = [
        (at(t), name, "up", "success", "share", None, float(name != down or t < FAULT[0]))
        for name in ("web", "postgres", "redis", "mysql", "cart")
        for t in range(-1500, 1, 15)
    ]
    tables = {"logs": pl.DataFrame(rows, LOGS, orient="row"), "metrics": pl.DataFrame(scrapes, METRICS, orient="row")}
    if deployed:
        tables["changes"] = pl.DataFrame([(at(-230), deployed, "deploy", "2", None, None)], CHANGES, orient="row")
    return diagnose(combine([observe(*each, SCOPE) for each in tables.items()], SCOPE), SCOPE).causes


def verdict(*said, **options):
    return [(cause.subject, cause.fault) for cause in causes(*said, **options)]


@pytest.mark.parametrize(
    ("line", "subject", "fault"),
    [
        ("org.postgresql.util.PSQLException: FATAL: sorry, too many clients already", "postgres", "connections"),
        ('{"level":"error","err":"pq: password authentication failed for user \\"a\\""}', "postgres", "credentials"),
        ("ERROR PG::ReadOnlySqlTransaction: cannot execute INSERT in a read-only transaction", "postgres", "read_only"),
        (NO_COLUMN, "postgres", "schema"),
        ("ERROR canceling statement due to statement timeout\nLINE 1: SELECT * FROM t", "postgres", "locks"),
        ("Error 1205 (HY000): Lock wait timeout exceeded; try restarting transaction", "mysql", "locks"),
        ("ReplyError: OOM command not allowed when used memory > 'maxmemory'.", "redis", "memory"),
        ("ERROR READONLY You can't write against a read only replica.", "redis", "read_only"),
        ("Error: connect ECONNREFUSED 10.0.0.7:6379", "redis", "unavailable"),
        ("ERROR connection refused to db-1:5432", "postgres", "unavailable"),
        ('ERROR Get "http://cart:80/": dial tcp: lookup cart on 10.0.0.2:53: no such host', "cart", "dns"),
        ('ERROR Post "https://pay.test/v1": x509: certificate has expired', "pay.test", "certificate"),
        ("ERROR write /var/log/web.log: no space left on device", "web", "disk"),
        ("ERROR QueuePool limit of size 5 overflow 10 reached (https://sqlalche.me/e/20/3o7r)", "web", "connections"),
        ("ERROR PSQLException: Connection to db-1:5432 refused. Check that the hostname", "postgres", "unavailable"),
        ("ERROR java.lang.OutOfMemoryError: Java heap space", "web", "memory"),
        ("ERROR PDOException: SQLSTATE[HY000] [2002] Connection refused", "mysql", "unavailable"),
        ("WARNING: [pool www] server reached pm.max_children setting (5)", "web", "connections"),
        ("ERROR redis.exceptions.ConnectionError: Too many connections", "web", "connections"),
        ("ERROR Redis::TimeoutError (Connection timed out)", "redis", "slow_query"),
        ("ERROR read tcp 10.0.0.1:40112->10.0.0.7:6379: i/o timeout", "redis", "slow_query"),
        ("ERROR lookup cart on 10.0.0.2:53: server misbehaving", "cart", "dns"),
        ("Error: Can't reach database server at `db-1`:`5432`", "postgres", "unavailable"),
        ("Error: timeout exceeded when trying to connect", "web", "connections"),
        ("ERROR 429 Client Error: Too Many Requests for url: https://pay.test/v1", "pay.test", "rate_limit"),
        ("ERROR https://shop.test/cart: deadlock detected LINE 1: SELECT repeat('x', 150)", "postgres", "deadlock"),
    ],
)
def test_a_line_names_the_fault_and_whose_it_is(line, subject, fault):
    assert verdict(("web", line, FAULT)) == [(subject, fault)]


@pytest.mark.parametrize(
    ("line", "address"),
    [
        (
            'connection to server at "db-1" (10.0.0.5), port 6432 failed: Connection refused',
            ("db-1", 6432, "pgbouncer"),
        ),
        ("Connection to db.internal:5432 refused. Check that the hostname", ("db.internal", 5432, "postgres")),
        ("Error 111 connecting to cache-1:7000. Connection refused.", ("cache-1", 7000, "redis")),
        ("(2003, \"Can't connect to MySQL server on 'db-2' ([Errno 111]", ("db-2", 0, "mysql")),
        ("HTTPConnectionPool(host='cart', port=80): Max retries exceeded", ("cart", 80, "")),
        ("12:00:01 at main.go:42 dial tcp 10.0.0.7:9000: connect: connection refused", ("10.0.0.7", 9000, "")),
        ("cannot reach amqp://guest:hunter2@mq-1:5672/", ("mq-1", 5672, "rabbitmq")),
        ("Connection refused: cart/10.0.0.3:8080", ("cart", 8080, "")),
        ("failed at 12:00:01: connection refused", ("", 0, "")),
        ("url=https://shop.test/ err=connect ECONNREFUSED 10.0.0.5:5432", ("10.0.0.5", 5432, "postgres")),
        (REFUSED, ("10.0.0.2", 8000, "")),
    ],
)
def test_addresses(line, address):
    assert address_in(line) == address


@pytest.mark.parametrize("seed", range(8))
def test_a_line_that_has_always_come_is_no_cause(seed):
    times = random.Random(seed).sample(range(-1500, 0), 10 * (seed + 1))
    assert verdict(("web", NO_COLUMN, times)) == []


def test_where_only_errors_are_logged_a_silence_ends_a_fault_and_the_first_line_begins_one():
    rows = [(at(t), "web", NO_COLUMN, None, None) for t in range(-900, -800)]
    found = observe("logs", pl.DataFrame(rows, LOGS, orient="row"), SCOPE).findings
    assert [(each.fault, each.onset, each.until) for each in found] == [("schema", at(-900), at(-801))]


def test_a_server_is_known_by_its_role_where_no_name_tells_the_program():
    said = ("web", "ERROR MongoServerError: command find requires authentication", FAULT)
    assert verdict(said) == [("mongodb", "credentials")]
    assert verdict(said, ("orders-db", "ready", [-900])) == [("orders-db", "credentials")]


def test_lines_count_together_whatever_ids_they_carry_and_apart_by_their_address():
    said = [
        ("web", f"ERROR id=x{n}z dial tcp {'cart' if n % 5 else 'pay.test'}:80: connection refused", [-n / 10])
        for n in range(2000)
    ]
    assert verdict(*said, down="cart")[0] == ("cart", "unavailable")
    rows = [(at(t), service, line, None, None) for service, line, (t,) in said]
    found = observe("logs", pl.DataFrame(rows, LOGS, orient="row"), SCOPE).findings
    assert {each.address.host for each in found if each.address and each.strength > 0.7} == {"cart", "pay.test"}


def test_a_few_lines_do_not_account_for_many_other_errors():
    found = verdict(("web", "ERROR deadlock detected", FAULT[::25]), ("web", "ERROR KeyError: 'x'", range(-200, 0)))
    assert found == [("web", "errors")]


def test_of_two_faults_in_a_row_it_is_the_one_that_holds():
    earlier = ("web", "ERROR FATAL: sorry, too many clients already", range(-500, -300))
    assert verdict(earlier, ("web", "ERROR NOAUTH Authentication required.", FAULT)) == [("redis", "credentials")]


def test_a_lock_that_nobody_has_got_since_is_behind_the_lack_of_connections():
    waits = ("postgres", "LOG:  process 7 still waiting for AccessShareLock on relation 9", range(-260, -210, 2))
    refused = ("web", "ERROR FATAL: sorry, too many clients already", FAULT)
    assert verdict(waits, refused) == [("postgres", "locks")]
    released = ("postgres", "LOG:  process 7 acquired AccessShareLock on relation 9", [-205])
    assert verdict(waits, released, refused) == [("postgres", "connections")]


def test_an_upstream_that_refuses_is_down_or_else_wrong():
    assert verdict(("web", REFUSED, FAULT), down="cart") == [("cart", "unavailable")]
    assert verdict(("web", REFUSED, FAULT)) == [("web", "routing")]


def test_the_url_that_a_service_serves_is_not_its_callee():
    failed = ("web", '{"level":50,"url":"https://shop.test/pay","err":"certificate has expired"}', FAULT)
    assert verdict(failed) == [("shop.test", "certificate")]
    assert verdict(failed, ("web", '{"level":30,"url":"https://shop.test/"}', [-900])) == [("web", "certificate")]


def test_nginx_passes_errors_on_and_does_not_bring_them():
    served = ("nginx", '"GET / HTTP/1.1" 200 5', range(-1500, FAULT[0], 2))
    said = served, ("nginx", '"GET / HTTP/1.1" 500 5', FAULT), ("web", "ERROR KeyError: 'x'", FAULT)
    assert verdict(*said) == [("web", "errors")]


def test_a_server_that_answers_nobody_may_be_frozen():
    late = ("web", "ERROR Redis::TimeoutError", FAULT)
    assert [causes(late, down=down)[0].confidence for down in (None, "redis")] == ["high", "medium"]


def test_only_a_server_that_shows_its_outage_is_blamed_with_certainty():
    refused = ("web", "Error: connect ECONNREFUSED 10.0.0.7:6379", FAULT)
    assert causes(refused, down="redis")[0].confidence == "high"
    assert causes(refused)[0].confidence == "medium"


def test_a_column_that_a_new_release_misses_is_that_releases_fault():
    assert verdict(("web", NO_COLUMN, FAULT), deployed="web") == [("web", "deploy")]


def test_an_exporter_that_died_long_before_is_not_the_cause_of_errors():
    assert verdict(("web", "ERROR KeyError: 'x'", range(-70, 0)), down="postgres") == [("web", "errors")]


@pytest.mark.parametrize(
    ("statement", "masked"),
    [
        (
            "SELECT a1 FROM t2 WHERE b = 'it''s' AND c = 4.5e3 AND d = $1",
            "SELECT a1 FROM t2 WHERE b = ? AND c = ? AND d = $1",
        ),
        ('UPDATE t SET a = "ann", b = $x$ann$x$ /* ann */ -- ann', "UPDATE t SET a = ?, b = ? ? ?"),
        (r"SELECT 'a\'nn', 'ann'", "SELECT ?"),
        ("INSERT INTO t VALUES ('ann, cut sho", "INSERT INTO t VALUES (?"),
    ],
)
def test_statements_lose_their_values(statement, masked):
    assert without_literals(statement) == masked


def test_a_chain_of_locks_is_told_by_its_head_and_the_table_that_the_head_holds():
    last = Session(3, "web", running=2, blocked_by=(2,), waits_for="accounts")
    chain = [last, Session(2, "web", running=3, blocked_by=(1,), waits_for="orders"), Session(1, "job", 0, 0, 360)]
    (found,) = run_checks([Activity("db", SCOPE.end, chain, 100, "")])
    assert found.summary == (
        "Session 1 of `job` holds a lock on `orders` in a transaction that has been open for 6 minutes, and 2 wait."
    )
