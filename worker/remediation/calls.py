"""Actions that are an HTTP call or a command. Their text comes from the catalog alone."""

import json
import os
import shlex
import signal
import ssl
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from urllib.parse import quote

import httpx2
from pydantic import JsonValue

from worker.domain.masking import mask_text
from worker.remediation.catalog import fill
from worker.remediation.operation import ActionError, OutcomeUnknownError, Preview
from worker.settings.remediation import CommandAction, HttpAction
from worker.sources.one_request import send_once

OUTPUT_BYTES = 600  # of a command's output, from its end
GATEWAY_ERRORS = (502, 504)  # the server behind may have got the request


class HttpCall:
    def __init__(self, action: HttpAction, values: Mapping[str, str], timeout_seconds: float) -> None:
        self._action, self._timeout = action, timeout_seconds
        self._url = fill(action.url, {name: quote(value, safe="") for name, value in values.items()})
        self._body = _filled(action.body, values)
        self.text = mask_text(f"{action.method} {self._url}" + (f" {json.dumps(self._body)}" if self._body else ""))

    def preview(self) -> Preview:
        self._trust()
        return Preview("An HTTP call has no dry run: nothing was sent.")

    def apply(self, target_state: str) -> str:
        headers = {name: value.get_secret_value() for name, value in self._action.headers.items()}
        request = httpx2.Request(self._action.method, self._url, headers=headers, json=self._body)
        request.headers.setdefault("User-Agent", "sre-rca")
        try:
            response, _ = send_once(request, trust=self._trust(), seconds=self._timeout)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise ActionError(f"could not connect: {str(error) or 'timed out'}") from None
        except httpx2.HTTPError as error:
            raise OutcomeUnknownError(f"no answer came ({type(error).__name__})") from None
        answer = f"HTTP {response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}"
        if not response.is_success:
            raise (OutcomeUnknownError if response.status_code in GATEWAY_ERRORS else ActionError)(answer)
        return answer

    def was_applied(self) -> bool | None:
        return None

    def _trust(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._action.ca_file)
        except OSError:
            raise ActionError(f"ca_file {self._action.ca_file} holds no readable PEM certificate") from None


class Command:
    def __init__(self, action: CommandAction, values: Mapping[str, str], timeout_seconds: float) -> None:
        self._argv = [fill(part, values) for part in action.argv]
        self._dry_run = [fill(part, values) for part in action.dry_run_argv]
        self._timeout = timeout_seconds
        self.text = mask_text(shlex.join(self._argv))

    def preview(self) -> Preview:
        if not os.access(self._argv[0], os.X_OK):
            raise ActionError(f"{self._argv[0]} is not a program on this worker")
        if not self._dry_run:
            return Preview("The program is there. It has no dry run, and was not started.")
        return Preview(f"{mask_text(shlex.join(self._dry_run))}: {self._run(self._dry_run)}")

    def apply(self, target_state: str) -> str:
        return self._run(self._argv)

    def was_applied(self) -> bool | None:
        return None

    def _run(self, argv: Sequence[str]) -> str:
        """With no shell, and without our environment, which holds our secrets."""
        env = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ}
        with tempfile.TemporaryFile() as output:
            try:
                child = subprocess.Popen(
                    argv, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
                )
                code = child.wait(self._timeout)
            except OSError as error:
                raise ActionError(f"cannot start {argv[0]}: {error.strerror}") from None
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
                raise OutcomeUnknownError(f"it was killed after {self._timeout:g} s") from None
            output.seek(max(0, output.seek(0, os.SEEK_END) - 8 * OUTPUT_BYTES))
            said = mask_text(output.read().decode(errors="replace")).strip()[-OUTPUT_BYTES:]
        result = f"exit code {code}" + f", output: {said}" * bool(said)
        if code:
            raise ActionError(result)
        return result


def _filled(template: JsonValue, values: Mapping[str, str]) -> JsonValue:
    if isinstance(template, dict):
        return {key: _filled(value, values) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, values) for value in template]
    return fill(template, values) if isinstance(template, str) else template
