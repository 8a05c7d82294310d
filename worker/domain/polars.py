"""Polars, loaded at its first use. It takes about 70 MiB, and only logs, spans and recordings need it.

A module that every worker loads imports this one in its place, and leaves its annotations unevaluated.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polars import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name.startswith("__"):  # tools look for these in every module
            raise AttributeError(name)
        return globals().setdefault(name, getattr(import_module("polars"), name))
