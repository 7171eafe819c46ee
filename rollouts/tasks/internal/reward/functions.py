"""Starling's --reward: a reward command for whole groups, which calls functions as TRL's GRPOTrainer does.

The arguments name the functions. This runs in the user's own Python, so it needs only the standard library of 3.9.
"""

from __future__ import annotations

import asyncio
import functools
import importlib
import importlib.util
import inspect
import json
import math
import os
import queue
import re
import sys
import threading
import traceback
from concurrent.futures import Future
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn, TextIO


class Mistake(Exception):
    """An error whose message says all, with no traceback."""


@functools.cache
def load_module(source: str) -> ModuleType:
    if not source.endswith(".py"):
        return importlib.import_module(source)
    path = Path(source).expanduser().resolve()
    if not path.is_file():
        raise Mistake(f"there is no file {path}")
    # A file in a package is imported as a part of it, for the sake of its relative imports.
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    sys.path.insert(0, str(root))
    sys.path.append(str(path.parent))
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if root != path.parent:
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(name + "_" if name in sys.modules else name, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class NoTokens:
    """Stands for completion_ids where there is no model, so that only a function that reads them fails."""

    def __iter__(self, *_: Any) -> NoReturn:
        raise Mistake("the function reads completion_ids, and only a model has tokens: give --model")

    __len__ = __getitem__ = __iter__


def arguments(group: dict[str, Any], chat: bool, metrics: dict[str, float]) -> dict[str, Any]:
    """What GRPOTrainer._calculate_rewards passes."""
    members, row = group["completions"], group["row"]
    prompt = row.get("prompt")
    if chat and not isinstance(prompt, list):
        prompt = group["messages"]
    elif not chat and not (isinstance(prompt, str) and prompt.split() == group["prompt"].split()):
        prompt = group["prompt"]
    texts, tokens = [member["completion"] for member in members], [member["tokens"] for member in members]
    return {
        **{name: [value] * len(members) for name, value in row.items() if name not in ("prompt", "completion")},
        "prompts": [prompt] * len(members),
        "completions": [[{"role": "assistant", "content": text}] for text in texts] if chat else texts,
        "completion_ids": NoTokens() if None in tokens else tokens,
        "trainer_state": SimpleNamespace(global_step=group["round"], max_steps=group["rounds"], epoch=None),
        "log_extra": lambda column, values: None,
        "log_metric": lambda name, value: metrics.update({name: float(value)}),
    }


class Function:
    def __init__(self, name: str) -> None:
        source, _, self.name = name.rpartition(":")
        module = load_module(source)
        self.function: Any = getattr(module, self.name, None)
        if not callable(self.function):
            known = [name for name, value in vars(module).items() if inspect.isfunction(value)]
            raise Mistake(f"{source} has no function {self.name}; it has {', '.join(known) or 'none'}")
        self.takes_chat: bool | None = None  # where the row's prompt is a string; None until a call has shown which

    def call(self, group: dict[str, Any], metrics: dict[str, float]) -> Any:
        """Returns the function's rewards, or a coroutine that gives them."""
        # As in TRL, completions are messages if the row's prompt is. But Starling puts a plain prompt to a chat
        # model too, so a function that takes a string for messages is called again with them.
        conversation = isinstance(group["row"].get("prompt"), list)
        if conversation or self.takes_chat is not None:
            return self.function(**arguments(group, conversation or bool(self.takes_chat), metrics))

        def again(error: Exception) -> Any:
            if not re.search(r"^string ind|^'str' object", str(error)):
                raise error
            if not isinstance(error, IndexError):  # which an empty completion may raise in either kind of function
                self.takes_chat = True
            return self.function(**arguments(group, True, metrics))

        async def finish(pending: Any) -> Any:
            try:
                rewards, self.takes_chat = await pending, False
            except Exception as error:
                rewards = await again(error)
            return rewards

        try:
            rewards = self.function(**arguments(group, False, metrics))
        except Exception as error:
            return again(error)
        if inspect.isawaitable(rewards):
            return finish(rewards)
        self.takes_chat = False
        return rewards

    async def numbers(self, returned: Any, size: int) -> list[float]:
        """Checks what a call returned. None becomes NaN, as in TRL."""
        if inspect.isawaitable(returned):
            returned = await returned
        try:
            rewards = [math.nan if reward is None else float(reward) for reward in returned]
        except (TypeError, ValueError):
            rewards = []
        if len(rewards) != size or any(map(math.isinf, rewards)):
            wanted = f"a list with a finite number or None for each of {size} completions"
            raise Mistake(f"{self.name} must return {wanted}, and returned {returned!r:.200}")
        return rewards


async def add_up(functions: list[Function], returned: list[Any], size: int, metrics: dict[str, float]) -> list[Any]:
    """A completion's reward is the sum of the parts that apply to it. If none does, it is left out."""
    columns = await asyncio.gather(*(function.numbers(r, size) for function, r in zip(functions, returned)))  # noqa: B905
    names = [function.name for function in functions]
    names = [name if names.count(name) == 1 else f"{name}_{i + 1}" for i, name in enumerate(names)]
    logged = {name: value for name, value in metrics.items() if math.isfinite(value)}
    replies = []
    for i in range(size):
        parts = {name: columns[f][i] for f, name in enumerate(names) if not math.isnan(columns[f][i])}
        replies.append({"reward": sum(parts.values()), "parts": logged | parts} if parts else None)
    return replies


def describe(error: BaseException, group: dict[str, Any]) -> str:
    if isinstance(error, Mistake):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    lines = ["Traceback (most recent call last):\n"] * bool(frames) + traceback.format_list(frames)
    lines += traceback.format_exception_only(type(error), error)
    if isinstance(error, ImportError):
        lines.append(
            f"This is {sys.executable}, the first python3 on PATH: activate the environment that has the package"
        )
    elif isinstance(error, KeyError) or "required positional argument" in str(error):
        lines.append(f"The row's columns are: {', '.join(group['row'])}")
    elif "unexpected keyword argument" in str(error):
        lines.append("As in TRL, the function is given every column and more: let it take **kwargs")
    return "".join(lines).strip()


def write_replies(pending: queue.Queue[tuple[dict[str, Any], Future[Any]]], output: TextIO) -> None:
    """Replies in the order of the requests, though async functions finish in any."""
    while True:
        group, rewards = pending.get()
        error = rewards.exception()
        reply = {"rewards": rewards.result()} if error is None else {"error": describe(error, group)}
        print(json.dumps({"id": group["id"], **reply}), file=output, flush=True)


def main() -> None:
    # The protocol gets streams of its own, since the functions may print.
    requests, output = open(os.dup(0), encoding="utf-8"), open(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    names, sys.argv = sys.argv[1:], sys.argv[:1]

    # Plain functions run in the main thread, where they may use signals and loops of their own.
    loop = asyncio.new_event_loop()
    pending: queue.Queue[tuple[dict[str, Any], Future[Any]]] = queue.Queue()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    threading.Thread(target=write_replies, args=(pending, output), daemon=True).start()
    functions: list[Function] = []
    for line in requests:
        group = json.loads(line)
        metrics: dict[str, float] = {}
        try:
            functions = functions or [Function(name) for name in names]
            returned = [function.call(group, metrics) for function in functions]
            rewards = asyncio.run_coroutine_threadsafe(
                add_up(functions, returned, len(group["completions"]), metrics), loop
            )
        except (Exception, SystemExit) as error:
            rewards = Future()
            rewards.set_exception(error)
        pending.put((group, rewards))


main()
