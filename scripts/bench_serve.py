"""Compare the tokens a second of `starling serve` and llama.cpp's llama-server, under many clients at once.

Both get the same weights, precision, threads and requests, on the CPU. They take turns, so run it on idle cores,
or give --cpu-time. With --instruction N, every request starts with one system message of about N tokens.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(url: str, body: dict[str, Any] | None = None) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None)
    with OPENER.open(request, timeout=900) as response:
        return json.load(response)


def load(url: str, clients: int, requests: int, tokens: int, instruction: int) -> int:
    """Each client asks one question after another. Lengths vary about `tokens`, so requests join and leave."""

    rules = "Always be brief, kind and true. " * (instruction // 8)
    system = [{"role": "system", "content": rules}] if rules else []

    def client(number: int) -> int:
        total = 0
        for turn in range(requests):
            body = {
                "messages": [
                    *system,
                    {"role": "user", "content": f"Tell a story about {number + 2} birds and {turn + 2} cats."},
                ],
                "max_tokens": tokens // 2 + (7 * number + 13 * turn) % (tokens + 1),
                "temperature": 0,
                "ignore_eos": True,
            }
            total += call(url + "/v1/chat/completions", body)["usage"]["completion_tokens"]
        return total

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients)))


def cpu_seconds(pid: int) -> float:
    """Returns a process's user and system time so far, on Linux."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(command: list[str], args: argparse.Namespace) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, command = f"http://127.0.0.1:{port}", [word.replace("PORT", str(port)) for word in command]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    call(url + "/health")
                    break
                except OSError:
                    time.sleep(0.2)
            else:
                sys.exit(f"this did not start: {' '.join(command)}")

            def now() -> float:
                return cpu_seconds(server.pid) if args.cpu_time else time.perf_counter()

            load(url, args.clients, 1, 2, args.instruction)  # to warm up
            start = now()
            return load(url, args.clients, args.requests, args.tokens, args.instruction) / (now() - start)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starling", default="bin/starling")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--precision", choices=["f32", "bf16"], default="bf16")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=2, help="from each client")
    parser.add_argument("--tokens", type=int, default=64, help="in an answer, on average")
    parser.add_argument("--instruction", type=int, default=0, help="tokens that all requests start with")
    parser.add_argument("--cpu-time", action="store_true", help="count the servers' CPU seconds, not the clock's")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        gguf = str(Path(scratch, "model.gguf"))
        export = f"export --format gguf --dtype {args.precision} --questions 0".split()
        subprocess.run([args.starling, *export, "--model", args.model, "--out", gguf], check=True)
        ours = f"serve --api 127.0.0.1:PORT --device cpu --precision {args.precision} --threads {args.threads}"
        context = args.clients * (args.instruction + 2 * args.tokens + 128)
        theirs = f"--host 127.0.0.1 --port PORT --offline -ngl 0 -t {args.threads} -np {args.clients} -c {context}"
        commands = {
            "starling": [args.starling, *ours.split(), "--model", args.model],
            "llama-server": [args.llama_server, *theirs.split(), "-m", gguf],
        }
        speeds: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(args.repeats):
            for name, command in commands.items():
                speeds[name].append(measure(command, args))
                print(f"{name}: {speeds[name][-1]:.0f} tokens a second", flush=True)
    ratio = statistics.median(speeds["starling"]) / statistics.median(speeds["llama-server"])
    print(f"starling / llama-server, by their medians: {ratio:.2f}")


if __name__ == "__main__":
    main()
