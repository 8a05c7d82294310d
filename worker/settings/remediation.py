"""The catalog of actions that an operator allows. It is the only source of what may be run or called."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, HttpUrl, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from worker.settings.base import Section
from worker.settings.sources import File, HeaderName, HeaderValue, Label

PLACEHOLDER = re.compile(r"\{([a-z_][a-z0-9_]*)\}")
KubernetesName = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]


class Parameter(Section):
    """A whole number within bounds, or one of some choices. Never free text."""

    default: str
    min: int | None = None
    max: int | None = None
    choices: tuple[str, ...] = ()

    def checked(self, value: str) -> str:
        if self.choices:
            if value not in self.choices:
                raise ValueError(f"must be one of {', '.join(self.choices)}")
            return value
        if not (re.fullmatch(r"-?[0-9]{1,18}", value) and (self.min or 0) <= int(value) <= (self.max or 0)):
            raise ValueError(f"must be a whole number from {self.min} to {self.max}")
        return str(int(value))

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if [self.min is None, self.max is None] != [bool(self.choices)] * 2:
            raise ValueError("give either min and max, or choices")
        self.checked(self.default)
        return self


class KubernetesAction(Section):
    verb: Literal["restart", "scale", "rollback"]
    deployment: KubernetesName | None = None  # if it is not named as the service is


class HttpAction(Section):
    url: str = Field(repr=False)
    method: Literal["POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    body: JsonValue = None
    ca_file: File | None = None

    @model_validator(mode="after")
    def _has_a_fixed_host(self) -> Self:
        if not re.match(r"https?://[^/?#{}@]+([/?]|$)", self.url):
            raise ValueError("url must start with http(s)://HOST, with no placeholder or password in the host")
        HttpUrl(self.url)
        return self


class CommandAction(Section):
    argv: tuple[str, ...] = Field(min_length=1)
    dry_run_argv: tuple[str, ...] = ()  # runs before any approval, so it must change nothing

    @model_validator(mode="after")
    def _has_fixed_programs(self) -> Self:
        if any(not Path(program).is_absolute() or "{" in program for program in self.argv[:1] + self.dry_run_argv[:1]):
            raise ValueError("the program must be an absolute path, with no placeholder")
        return self


class Action(Section):
    name: Annotated[str, Field(pattern=r"^[\w.-]+$", max_length=64)]  # counted in the pattern, it would take 8 MB
    services: tuple[Label, ...] = Field(min_length=1)  # exact names, so that `{service}` is the operator's own text
    faults: tuple[Label, ...] = Field(min_length=1)
    risk: Literal["low", "medium", "high"]
    automatic: bool = False
    namespace: KubernetesName | None = None
    cluster: str | None = None
    parameters: dict[Annotated[str, Field(pattern=r"^[a-z_][a-z0-9_]*$")], Parameter] = Field(default_factory=dict)
    timeout_seconds: Annotated[float, Field(gt=0, le=45)] = 30  # with its dry run, inside an attempt's deadline
    kubernetes: KubernetesAction | None = None
    http: HttpAction | None = None
    command: CommandAction | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        kinds = [kind for kind in (self.kubernetes, self.http, self.command) if kind]
        if len(kinds) != 1:
            raise ValueError("give one of kubernetes, http and command")
        if self.automatic and self.risk != "low":
            raise ValueError("only an action of low risk can be automatic")
        if self.kubernetes and not self.namespace:
            raise ValueError("a kubernetes action needs a namespace")
        replicas = self.parameters.get("replicas")
        if self.kubernetes and self.kubernetes.verb == "scale" and (not replicas or replicas.choices):
            raise ValueError("scale needs the parameter replicas, with min and max")
        if unknown := set(PLACEHOLDER.findall(kinds[0].model_dump_json())) - {"service", *self.parameters}:
            raise ValueError(f"{{{min(unknown)}}} is neither {{service}} nor a parameter")
        if "service" in self.parameters:
            raise ValueError("`service` cannot be a parameter")
        return self


class RemediationSettings(Section):
    actions: tuple[Action, ...] = ()
    approval_minutes: PositiveFloat = 30
    settle_seconds: PositiveFloat = 300
    cooldown_minutes: NonNegativeFloat = 15
    max_per_hour: PositiveInt = 5

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if len({action.name for action in self.actions}) < len(self.actions):
            raise ValueError("two actions have the same name")
        return self
