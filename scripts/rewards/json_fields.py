"""Rewards extracting a JSON object: starling node --data FILE --reward-command 'python3 json_fields.py'

A row's answer is the wanted object. A reply earns 0.1 for being a JSON object, and the rest by its
fields: a wrong, missing or invented one costs its share. Only the very object earns 1.
"""

import json
import re
import sys
from typing import Any


def once_each(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses an object that gives a field twice, since other readers may take the other value."""
    if len(named := dict(fields)) < len(fields):
        raise ValueError("a field is repeated")
    return named


def parse(completion: str) -> dict[str, Any] | None:
    """The object that is the whole reply after any thought, bare or in a code fence."""
    reply = completion.rpartition("</think>")[2].strip()
    if fenced := re.fullmatch(r"```(?:json)?(.*)```", reply, re.DOTALL):
        reply = fenced[1]
    try:
        value = json.loads(reply, object_pairs_hook=once_each)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def same(given: Any, wanted: Any) -> bool:
    """Equality in which true is not 1, though 1.0 is."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(same(given[name], wanted[name]) for name in wanted)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(same, given, wanted))
    return given == wanted and isinstance(given, bool) == isinstance(wanted, bool)


def judge(request: dict[str, Any]) -> dict[str, Any]:
    wanted, given = parse(request["answer"]), parse(request["completion"])
    if wanted is None:
        sys.exit(f"a row's answer must be a JSON object, not {request['answer'][:80]!r}")
    if given is None:
        return {"parts": {"format": 0, "fields": 0}}
    names = wanted.keys() | given.keys()
    right = sum(same(given[name], wanted[name]) for name in wanted.keys() & given.keys())
    return {"parts": {"format": 0.1, "fields": 0.9 * (right / len(names) if names else 1)}}


for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps({"id": request["id"], **judge(request)}), flush=True)
