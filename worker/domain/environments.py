"""Production, staging and the like, under their usual labels and spellings."""

import re
from collections.abc import Mapping
from functools import lru_cache

LABELS = (
    "environment",
    "env",
    "deployment_environment_name",
    "deployment_environment",
    "deployment.environment.name",
    "deployment.environment",
    "service.environment",
    "resource.deployment.environment",
    "resource.attributes.deployment.environment",
)
# These also name the stage of a pipeline or the tier of an application, so they count only with a value such as "prod".
AMBIGUOUS_LABELS = ("stage", "tier", "stack", "profile")
ALL_LABELS = (*LABELS, *AMBIGUOUS_LABELS)

PRODUCTION = "production"
SPELLINGS = {
    **dict.fromkeys((PRODUCTION, "prod", "prd", "live"), PRODUCTION),
    **dict.fromkeys(("staging", "stage", "stg"), "staging"),
    **dict.fromkeys(("development", "develop", "dev"), "development"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
    **{word: word for word in ("preprod", "nonprod", "qa", "uat", "sandbox", "preview", "perf", "loadtest")},
}
# Of environments alone: a namespace with such a word may well be in production.
TRIAL_WORDS = {"demo", "sit", "int", "integration", "review", "pr", "mr", "ci", "feature", "local", "acceptance"}


def environment_label(labels: Mapping[str, str]) -> str | None:
    if labels.keys().isdisjoint(ALL_LABELS):
        return None
    stated = (label for label in LABELS if labels.get(label))
    implied = (label for label in AMBIGUOUS_LABELS if labels.get(label, "").lower() in SPELLINGS)
    return next(stated, None) or next(implied, None)


def environment_of(labels: Mapping[str, str]) -> str:
    """In one spelling: "PROD_eu" is "production-eu"."""
    label = environment_label(labels)
    return "-".join(_words(labels[label])) if label else ""


def is_same(first: str, second: str) -> bool:
    """One source may be more exact than another: "production-eu" is "production" too."""
    ours, theirs = set(_words(first)), set(_words(second))
    return (ours <= theirs or theirs <= ours) and is_non_production(first) == is_non_production(second)


@lru_cache(1024)
def is_non_production(name: str) -> bool:
    """Of an environment, or of a namespace such as "shop-staging"."""
    return any(word in SPELLINGS and word != PRODUCTION for word in _words(name))


@lru_cache(1024)
def is_trial(environment: str) -> bool:
    """Whether it is an environment that nobody is paged for."""
    words = _words(environment)
    return is_non_production(environment) or (PRODUCTION not in words and not TRIAL_WORDS.isdisjoint(words))


def _words(name: str) -> list[str]:
    joined = re.sub(r"(pre|non)[-_ ]?prod(uction)?", r"\1prod", name.lower())
    return [SPELLINGS.get(word, word) for word in re.findall(r"[^\W\d_]+|\d+", joined)]
