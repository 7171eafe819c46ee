"""Puts a load of clients on an OpenAI server, which it starts on loopback."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .costs import Cost, cpu_seconds

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Load:
    """Each client asks one question. The answers' lengths vary about `tokens`, so requests end at different times."""

    clients: int
    tokens: int
    instruction: int = 0  # about so many tokens, in a system message that all requests share

    def request(self, client: int, turn: int) -> dict[str, Any]:
        rules = "Always be brief, kind and true. " * (self.instruction // 8)
        system = [{"role": "system", "content": rules}] if rules else []
        question = f"{client + 2} birds meet {turn + 2} cats. Tell their story."
        return {
            "messages": [*system, {"role": "user", "content": question}],
            "max_tokens": self.tokens // 2 + 7 * client % (self.tokens + 1),
            "temperature": 0,
            "ignore_eos": True,
        }


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    def call(self, route: str, body: dict[str, Any] | None = None) -> Any:
        request = urllib.request.Request(self.url + route, json.dumps(body).encode() if body else None)
        with OPENER.open(request, timeout=1800) as response:
            return json.load(response)

    def answer(self, load: Load, turn: int) -> Cost:
        """Returns what it costs the server to answer every client once. Each turn has other questions."""

        def ask(client: int) -> None:
            body = load.request(client, turn)
            if self.call("/v1/chat/completions", body)["usage"]["completion_tokens"] != body["max_tokens"]:
                sys.exit("a server wrote another number of tokens than it was asked for")

        before = self.cost()
        with ThreadPoolExecutor(load.clients) as clients:
            list(clients.map(ask, range(load.clients)))
        return self.cost() - before

    def cost(self) -> Cost:
        return Cost(cpu_seconds(self.pid), time.perf_counter())


@contextmanager
def started(command: list[str]) -> Iterator[Server]:
    """Runs a server, in whose command PORT stands for a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    command = [word.replace("PORT", port) for word in command]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            server = Server(f"http://127.0.0.1:{port}", process.pid)
            while process.poll() is None:
                try:
                    server.call("/health")
                    break
                except OSError:
                    time.sleep(0.2)
            else:
                sys.exit(f"this did not start: {' '.join(command)}")
            yield server
        finally:
            process.terminate()
