"""A real llama.cpp server with a tiny model: good for the protocol, and as a bad model for the critic."""

import httpx2

from tests.support.servers import TOOLS, Process, free_port, missing, program

WEIGHTS = TOOLS / "models" / "smollm2.gguf"


class Llama(Process):
    def __init__(self, folder, context=4096):
        port = free_port()
        command = [program("llama-server"), "--model", WEIGHTS if WEIGHTS.exists() else missing(WEIGHTS.name)]
        command += ["--host", "127.0.0.1", "--port", port, "--ctx-size", context, "--parallel", 1, "--threads", 1]
        super().__init__([*command, "--seed", 1, "--jinja", "--offline"], folder / f"llama-{port}.log", port=port)
        self.url = f"http://127.0.0.1:{port}"
        self.settings = {"base_url": f"{self.url}/v1", "model": "smollm2", "temperature": 0}

    def ready(self):
        return super().ready() and httpx2.get(f"{self.url}/health", trust_env=False, timeout=60).is_success

    def count(self, text):
        """Tokens, by the model's own tokenizer."""
        return len(httpx2.post(f"{self.url}/tokenize", json={"content": text}).json()["tokens"])
