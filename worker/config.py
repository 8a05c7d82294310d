"""How settings are read, and the two that every command needs. The others are in `worker.settings`."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from worker.domain.errors import InputError, describe_invalid
from worker.domain.section import Section

SERVICE_LINK = re.compile(r"SERVICE_(?:HOST|PORT)|PORT_\d")
S = TypeVar("S", bound="RedisSettings")


class SentinelSettings(Section):
    """With these, `redis_url` still gives the credentials, the database and TLS, but not the address."""

    addresses: tuple[Annotated[str, Field(pattern=r"^[\w.-]+:\d{1,5}$")], ...] = Field(min_length=1)
    service: str = "mymaster"
    username: str | None = None  # of the Sentinels themselves
    password: SecretStr | None = None


class RedisSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SRE_RCA_", env_nested_delimiter="__", env_ignore_empty=True, extra="ignore", frozen=True
    )

    redis_url: SecretStr = Field(SecretStr("redis://127.0.0.1:6379/0"), validate_default=False)
    redis_sentinel: SentinelSettings | None = None

    @field_validator("redis_url")
    @classmethod
    def _is_redis_url(cls, url: SecretStr) -> SecretStr:
        from redis.connection import parse_url  # `analyze` needs no Redis

        try:
            parse_url(url.get_secret_value())  # type: ignore[no-untyped-call]
        except ValueError:
            raise ValueError("must look like redis://HOST:6379/0, rediss://HOST:6379/0 or unix:///PATH") from None
        return url

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings  # the file comes in as arguments, and the environment wins


def load(kind: type[S]) -> S:
    path = os.environ.get("SRE_RCA_CONFIG")
    values = _read(Path(path).expanduser()) if path else {}
    unknown = [str(key) for key in values if key not in kind.model_fields]
    if unknown and kind.model_config["extra"] == "forbid":
        raise InputError(f"bad setting: {unknown[0]}: unknown key in {path}")
    try:
        return kind(**{key: value for key, value in values.items() if key in kind.model_fields})
    except ValidationError as error:
        raise InputError(f"bad setting: {describe_invalid(error)}") from error
    except SettingsError as error:
        raise InputError(f"bad setting: {error}: lists and sections in the environment are JSON") from error


def misspelt_variables(kind: type[RedisSettings]) -> dict[str, str]:
    """Variables that set nothing but resemble a setting, each with that setting.

    They are no error, since Kubernetes makes its own from a Service's name: SRE_RCA_PRODUCER_PORT=tcp://...
    """
    known, found = ["CONFIG", *map(str.upper, kind.model_fields)], {}
    for name, value in os.environ.items():
        own = name.upper().removeprefix("SRE_RCA_")
        section = own.partition("__")[0]
        if own == name.upper() or section in known or value.startswith("tcp://") or SERVICE_LINK.search(own):
            continue
        starts = [f"{start}__…" for start in known if section.startswith(f"{start}_")]
        if meant := get_close_matches(section, known, 1, 0.8) or starts:
            found[name] = f"SRE_RCA_{(starts or meant)[0]}"
    return found


def _read(path: Path) -> dict[str, Any]:
    import yaml  # a command that is given no file starts without it

    class Loader(yaml.SafeLoader):
        """Leaves numbers, dates and booleans as text for each setting's own type to read: the token 0123 is not 83."""

        yaml_implicit_resolvers = {  # noqa: RUF012
            start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
            for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
        }

    try:
        values = yaml.load(path.read_bytes(), Loader) or {}
    except OSError as error:
        raise InputError(f"cannot read the settings file {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:  # its full text quotes the line, which may hold a secret
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not UTF-8 text") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold settings as `key: value`")
    return values
