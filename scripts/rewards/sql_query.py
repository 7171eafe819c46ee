"""Rewards SQL by its result: starling node --data FILE --reward-command 'python3 sql_query.py shop.db'

A row's answer is a right query. A reply earns 0.1 if it runs, and 1 if it gives the same rows: in the
same order, if the right query ends with ORDER BY. Queries can only read, within limits of time and size.

A query that spells out the rows in place of looking them up earns only the 0.1. It is found out on temporary
copies of the database with rows deleted, where its result stays the same and the right query's does not.
"""

import contextlib
import json
import re
import sqlite3
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

SECONDS, ROWS, BYTES = 2, 100_000, 64 << 20
READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
Rows = list[tuple[Any, ...]]


class Databases(NamedTuple):
    whole: sqlite3.Connection
    empty: sqlite3.Connection
    halves: list[sqlite3.Connection]


def connect(path: str) -> Databases:
    whole = sqlite3.connect(Path(path).resolve().as_uri() + "?mode=ro", uri=True)
    whole.execute("SELECT count(*) FROM sqlite_master")  # fails here if the file is no database
    copies = [without(whole, rows) for rows in ("1", "rowid % 2 = 0", "rowid % 2 != 0")]
    for database in whole, *copies:
        database.execute("PRAGMA temp_store = MEMORY")
        database.execute(f"PRAGMA hard_heap_limit = {4 * BYTES}")
        database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in READS else sqlite3.SQLITE_DENY)
    return Databases(whole, copies[0], copies[1:])


def without(database: sqlite3.Connection, condition: str) -> sqlite3.Connection:
    """A temporary copy that lacks the rows which meet the condition."""
    copy = sqlite3.connect("", isolation_level=None)
    database.backup(copy)
    listed = (
        "SELECT type, replace(name, '\"', '\"\"') FROM sqlite_master WHERE type IN ('trigger', 'table') ORDER BY 1 DESC"
    )
    for kind, name in copy.execute(listed).fetchall():
        with contextlib.suppress(sqlite3.Error):  # a table without rowids stays whole in the halves
            copy.execute(f'DROP TRIGGER "{name}"' if kind == "trigger" else f'DELETE FROM "{name}" WHERE {condition}')
    return copy


def run(database: sqlite3.Connection, query: str) -> Rows:
    deadline = time.process_time() + SECONDS
    database.set_progress_handler(lambda: time.process_time() > deadline, 1000)
    cursor, rows, size = database.execute(query), [], 0
    if cursor.description is None:
        raise ValueError("it is no query")
    for row in cursor:
        rows.append(row)
        size += sum(map(sys.getsizeof, row))
        if len(rows) > ROWS or size > BYTES:
            raise ValueError("its result is too large")
    return rows


def query_in(completion: str) -> str:
    """The last code fence after any thought, or else the whole reply."""
    reply = completion.rpartition("</think>")[2]
    if "<think>" in reply:
        return ""
    return (re.findall(r"```(?:sqlite|sql)?(.*?)```", reply, re.DOTALL | re.IGNORECASE) or [reply])[-1]


def changes(query: str, rows: Rows, copies: list[sqlite3.Connection]) -> bool:
    """Whether a query gives other rows on any of the copies."""
    return any(Counter(run(copy, query)) != Counter(rows) for copy in copies)


def judge(databases: Databases, request: dict[str, Any]) -> dict[str, Any]:
    answer, query = request["answer"], query_in(request["completion"])
    try:
        wanted = run(databases.whole, answer)
        if not changes(answer, wanted, [databases.empty]):
            raise ValueError("it finds nothing, as any wrong query might")
        halves_tell = changes(answer, wanted, databases.halves)
    except (sqlite3.Error, ValueError, MemoryError) as error:
        print(f"skipping a row whose own query fails ({error}): {answer!r}", file=sys.stderr)
        return {"reward": None}
    ordered = re.search(r"\border\s+by\b(?:[^()]|\([^()]*\))*$", answer, re.IGNORECASE)
    try:
        given = run(databases.whole, query)
        right = given == wanted if ordered else Counter(given) == Counter(wanted)
        right = right and changes(query, given, databases.halves if halves_tell else [databases.empty])
    except (sqlite3.Error, ValueError, MemoryError):
        return {"parts": {"runs": 0, "rows": 0}}
    return {"parts": {"runs": 0.1, "rows": 0.9 * right}}


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: sql_query.py DATABASE")
    try:
        databases = connect(sys.argv[1])
    except sqlite3.Error as error:
        sys.exit(f"{sys.argv[1]}: {error}")
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps({"id": request["id"], **judge(databases, request)}), flush=True)


main()
