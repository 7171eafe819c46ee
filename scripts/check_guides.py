"""Runs the commands of docs/guides with the starter model, in a network namespace that has no route out.

    python scripts/check_guides.py bin/starling

A comment that opens a block names a machine, which gets a user's folder of its own. A command
that looks for strangers or an endpoint has none here, so only its flags are checked. A Python
block that opens with a file's name, such as `# rewards.py`, is saved under that name.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

GUIDES = Path(__file__).parent.parent / "docs" / "guides"
CONFIG = 'threads = 1\n[node]\nmodel = "starter"\neval-questions = 20\nmin-round-time = "20ms"\n'
ROWS = "question,answer\n" + "".join(f"max {n},{max(str(n))}\n" for n in range(1000, 1400))
PATIENCE = 120  # seconds, for each command


def commands(guide: Path) -> Iterator[tuple[str, str]]:
    """Yields each command and its machine."""
    machine = "here"
    for block in re.findall(r"```sh\n(.*?)```", guide.read_text(), re.DOTALL):
        for line in map(str.strip, block.strip().splitlines()):
            if line.startswith("#"):
                machine = re.sub(r"\W", "", line)
            else:
                yield line, machine


def start(command: str, folder: Path, env: dict[str, str], running: ExitStack) -> str:
    """Starts a command that runs until it is stopped, and returns what it printed once it is ready."""
    ready = {"serve": "/v1", "teach": "--join", "node": "held-out"}[command.split()[1]]
    log = running.enter_context(tempfile.NamedTemporaryFile())
    process = subprocess.Popen(f"exec {command}", shell=True, cwd=folder, env=env, stdout=log, stderr=log)
    running.callback(process.wait)
    running.callback(process.terminate)
    deadline = time.monotonic() + PATIENCE
    while ready not in (output := Path(log.name).read_text()):
        if process.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"it did not start:\n{output}")
        time.sleep(0.1)
    return output


def follow(guide: Path, binary: Path, cache: str) -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        folder, invitation = Path(name), ""
        (folder / "questions.csv").write_text(ROWS)
        (folder / "small.toml").write_text(CONFIG)
        for file, source in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", guide.read_text(), re.DOTALL):
            (folder / file).write_text(source)
        path = f"{binary.parent}:{Path(sys.executable).parent}:{os.defpath}"
        for command, machine in commands(guide):
            print(f"{guide.name}: {command}", flush=True)
            env = {"PATH": path, "HOME": f"{folder}/{machine}", "XDG_CACHE_HOME": cache}
            env["STARLING_CONFIG"] = "small.toml"
            command = re.sub(r"--rounds \d+", "--rounds 3", command).replace("INVITE", invitation)
            command = re.sub(r"--model \S+/\S+", "--model starter", command)
            if re.match(r"starling (swarm .*--public|teach .*--endpoint)", command):
                command += " --help"
            if re.match(r"starling (node|serve|teach)", command) and not re.search("--rounds|--help", command):
                printed = re.search(r"--join (\S+)", start(command, folder, env, running))
                invitation = printed[1] if printed else invitation
                continue
            done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, timeout=PATIENCE)
            if done.returncode != 0:
                sys.exit(f"it failed:\n{done.stderr.decode()}")


def main() -> None:
    binary = Path(sys.argv[1]).resolve()
    if "GUIDES_ISOLATED" not in os.environ:
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, __file__, str(binary)]
        os.execvpe("unshare", ["unshare", "--map-root-user", "--net", *inside], {**os.environ, "GUIDES_ISOLATED": "1"})
    # A new namespace may have tunnel devices too, but they are down and have no route.
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("this namespace has a route out, and the guides use --public")
    with tempfile.TemporaryDirectory() as cache:
        for guide in sorted(GUIDES.glob("*.md")):
            follow(guide, binary, cache)


if __name__ == "__main__":
    main()
