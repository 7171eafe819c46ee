"""What the train_*.py recipes share."""

import inspect
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any


def train(name: str, rows: Iterable[dict[str, Any]], reward: Callable[..., Any], flags: list[str]) -> None:
    """Writes the rows to NAME.jsonl, and becomes a node that trains on them."""
    starling = shutil.which("starling") or sys.exit("starling is not on PATH")
    distinct = {json.dumps(row["prompt"]): row for row in rows}  # a generator may repeat itself
    path, text = Path(f"{name}.jsonl"), "".join(json.dumps(row) + "\n" for row in distinct.values()).encode()
    if not path.exists():
        path.write_bytes(text)
    elif path.read_bytes() != text:
        sys.exit(f"{path} holds other questions, which a run may need: move it, or start from another folder")
    # The node runs the reward in the first python3 on PATH, which must be this one.
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    function = f"{inspect.getfile(reward)}:{reward.__name__}"
    os.execv(starling, ["starling", "node", "--data", str(path), "--reward", function, *flags])
