"""Each command loads what it uses. `python -m tests.benchmarks.commands` gives their CPU time."""

import re

import pytest

from tests.support.payloads import T0
from tests.support.stack import command
from worker.cli.demo_incident import write_incident

SERVERS = {"celery", "fastapi", "mcp", "starlette", "uvicorn"}
MODEL = {"langchain_openai", "openai"}
ANALYSIS = {"httpx2", "langgraph", "numpy", "polars"}
REPORTS = {"structlog", "worker.domain.masking", "worker.domain.report", "worker.settings", "yaml"}
UNCONFIGURED = {"botocore", "markdown_it", "snowballstemmer", "worker.sources.prometheus", "worker.sources.loki"}


@pytest.fixture
def loaded(monkeypatch, redis_url):
    def loaded(*arguments, **options):
        monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        result = command(*arguments, **{"redis_url": redis_url} | options)
        assert result.returncode == 0 or "no thread 'nope'" in result.stderr, result.stderr[-500:]
        modules = set(re.findall(r"(?m)^import time:.*\| +(\S+)$", result.stderr))
        assert "typer" in modules
        return modules

    return loaded


def test_list_loads_only_what_a_threads_record_needs(loaded):
    assert not loaded("list") & (SERVERS | MODEL | ANALYSIS | REPORTS)


@pytest.mark.parametrize("arguments", ["show nope", "--help"])  # --help loads the module of every command
def test_operators_commands_load_no_server_and_no_analysis(loaded, arguments):
    assert not loaded(*arguments.split()) & (SERVERS | MODEL | ANALYSIS)


def test_asking_loads_no_server_and_no_analysis(loaded):
    assert not loaded("ask", "--service", "cart", program="sre-rca-producer") & (SERVERS | MODEL | ANALYSIS)


def test_analyze_loads_no_server_and_nothing_that_is_not_configured(loaded, tmp_path):
    write_incident(tmp_path, T0)
    assert not loaded("analyze", tmp_path, redis_url="") & (SERVERS | MODEL | UNCONFIGURED | {"redis"})
