"""Rewards Python code by its tests: starling node --data FILE --reward-command 'python3 unit_tests.py'

A row's "tests" (or "test_list", as in MBPP) is a list of statements such as asserts, or one text. A reply
earns the share that pass. Its code runs under bubblewrap with no network, none of your files, and limits on
time, memory and processes. Without a working bubblewrap this program refuses to start.

The tests run in a second sandbox, and reach the code through a pipe that carries plain values. So the code
can neither read nor change the tests, and no object of its own decides a comparison.
"""

import ast
import builtins
import collections
import contextlib
import datetime
import decimal
import fractions
import importlib
import json
import operator
import os
import re
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

NOBODY = 65534
# The limit on processes does not bind root.
USER: dict[str, Any] = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
WALL_SECONDS = 8  # under the default --reward-timeout
LIMITS = {"CPU": 2, "AS": 512 << 20, "NPROC": 16, "FSIZE": 1 << 20, "CORE": 0}
SANDBOX = """bwrap --unshare-all --unshare-user --disable-userns --die-with-parent --new-session --clearenv
    --ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --dev /dev --remount-ro /dev
    --size 16777216 --tmpfs /tmp --chdir /tmp --remount-ro / /usr/bin/python3 -I -c""".split()

# The types whose values are copied through the pipe: how to take one apart, and how to make it again.
# A subclass arrives as the first of these that it belongs to, without any method of its own.
PLAIN: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: (bytes.hex, bytes.fromhex),
    bytearray: (bytearray.hex, bytearray.fromhex),
    complex: (str, complex),
    fractions.Fraction: (str, fractions.Fraction),
    decimal.Decimal: (str, decimal.Decimal),
    datetime.datetime: (str, datetime.datetime.fromisoformat),
    datetime.date: (str, datetime.date.fromisoformat),
    range: (lambda r: [r.start, r.stop, r.step], lambda bounds: range(*bounds)),
    dict: (lambda d: list(d.items()), dict),
    **{kind: (list, kind) for kind in (list, tuple, set, frozenset, collections.deque)},
}
PLAIN_NAMED = {kind.__name__: make for kind, (_, make) in PLAIN.items()}


def lineage_of(error: type) -> list[str]:
    return [kind.__name__ for kind in error.__mro__ if issubclass(kind, Exception)]


class Pipe:
    """One end of the talk between the tests and the code. Each may ask the other to act on an object that it lent."""

    def __init__(self, reads: int, writes: int, actions: dict[str, Callable[..., Any]]) -> None:
        self.reader, self.writer, self.actions = open(reads), open(writes, "w"), actions
        self.lent: list[Any] = []
        self.places: dict[int, int] = {}  # in lent, by id
        self.borrowed: dict[int, Remote] = {}
        self.errors: dict[str, type] = {}

    def pack(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, Remote):
            return ["yours", value._place]
        if isinstance(value, type) and issubclass(value, Exception):
            return ["error", lineage_of(value)]
        if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
            return self.pack(value.item())
        for kind, (parts, _) in PLAIN.items():
            if isinstance(value, kind):
                inner = parts(value)
                return [kind.__name__, inner if isinstance(inner, str) else [self.pack(part) for part in inner]]
        if self.places.setdefault(id(value), len(self.lent)) == len(self.lent):
            self.lent.append(value)
        return ["mine", self.places[id(value)]]

    def unpack(self, packed: Any) -> Any:
        if not isinstance(packed, list):
            return packed
        kind, inner = packed
        if kind == "yours":
            return self.lent[inner]
        if kind == "mine":
            return self.borrowed.setdefault(inner, Remote(self, inner))
        if kind == "error":
            return self.error_class(inner)
        return PLAIN_NAMED[kind](inner if isinstance(inner, str) else [self.unpack(part) for part in inner])

    def error_class(self, lineage: list[str]) -> type:
        """The built-in exception of that name, or a bare class that stands for one of the other side's."""
        known = getattr(builtins, lineage[0], None)
        if isinstance(known, type) and issubclass(known, Exception):
            return known
        return self.errors.setdefault(lineage[0], type(lineage[0], (self.error_class(lineage[1:]),), {}))

    def send(self, *message: Any) -> None:
        print(json.dumps(self.pack(message)), file=self.writer, flush=True)

    def ask(self, action: str, *arguments: Any) -> Any:
        self.send(action, *arguments)
        return self.serve()

    def serve(self) -> Any:
        """Does what the other side asks, until it answers."""
        while True:
            try:
                action, *arguments = self.unpack(json.loads(self.reader.readline()))
            except Exception:  # The other side has gone. No test may catch that and pass.
                os._exit(1)
            if action == "return":
                return arguments[0]
            if action == "raise":
                raise self.error_class(arguments[0])(arguments[1])
            try:
                self.send("return", self.actions[action](*arguments))
            except Exception as error:
                self.send("raise", lineage_of(type(error)), str(error))


class Remote:
    """An object of the other side's. It can be called and read, but has no say in ==, <, `in` or arithmetic."""

    _pipe: Pipe
    _place: int

    def __init__(self, pipe: Pipe, place: int) -> None:
        vars(self).update(_pipe=pipe, _place=place)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        result, after = self._pipe.ask("call", self, arguments, named)
        for mine, theirs in zip([*arguments, *named.values()], after, strict=True):  # as changed in place
            if isinstance(mine, list | bytearray) and mine != theirs:
                mine[:] = theirs
            elif isinstance(mine, dict | set) and mine != theirs:
                mine.clear()
                mine.update(theirs)
        return result

    def __eq__(self, other: object) -> bool:
        """Two of the code's objects are equal if their classes and fields are."""
        if not isinstance(other, Remote):
            return False
        return self is other or self._pipe.ask("fields", self) == self._pipe.ask("fields", other)

    def __hash__(self) -> int:
        return 0

    def __getattr__(self, name: str) -> Any:
        return self._pipe.ask("getattr", self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._pipe.ask("setattr", self, name, value)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, Remote) and self._pipe.ask("isinstance", value, self)


def call(function: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, list[Any]]:
    return function(*arguments, **named), [*arguments, *named.values()]


def forward(action: str) -> Callable[..., Any]:
    return lambda self, *arguments: self._pipe.ask(action, self, *arguments)


FORWARDED: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (bool, iter, len, next, repr, str)},
    "getitem": operator.getitem,
    "setitem": operator.setitem,
}
for name in FORWARDED:
    setattr(Remote, f"__{name}__", forward(name))


def serve_code(reads: int, writes: int, code: str) -> None:
    """Runs in the code's sandbox. Nothing in here is trusted."""
    names: dict[str, Any] = {"__name__": "solution"}
    actions: dict[str, Callable[..., Any]] = {
        "name": names.__getitem__,
        "fields": lambda value: (type(value), vars(value)),
        **{function.__name__: function for function in (call, getattr, setattr, isinstance)},
    }
    pipe = Pipe(reads, writes, FORWARDED | actions)
    exec(code, names)
    pipe.send("return", None)
    pipe.serve()


def public(action: Callable[..., Any]) -> Callable[..., Any]:
    """Opens to the code only the public fields of the tests' own classes, since others lead to the tests' globals."""

    def checked(target: Any, name: str, *value: Any) -> Any:
        if type(target).__module__ != "tests" or name.startswith("_"):
            raise AttributeError(name)
        return action(target, name, *value)

    return checked


def run_tests(reads: int, writes: int, tests: list[str]) -> None:
    """Runs in the tests' sandbox, and prints the number of each test that passes."""
    pipe = Pipe(reads, writes, FORWARDED | {"call": call, "getattr": public(getattr), "setattr": public(setattr)})
    report = os.dup(1)
    os.dup2(2, 1)
    pipe.serve()
    names: dict[str, Any] = {"__name__": "tests"}
    for number, test in enumerate(tests):
        with contextlib.suppress(Exception):
            nodes = list(ast.walk(ast.parse(test)))
            dotted = {n.value.id for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.value, ast.Name)}
            # The code cannot replace `abs` or `math`, with which a test may judge it.
            for name in {n.id for n in nodes if isinstance(n, ast.Name)} - names.keys() - vars(builtins).keys():
                with contextlib.suppress(KeyError):
                    standard = name in dotted and name in sys.stdlib_module_names
                    names[name] = importlib.import_module(name) if standard else pipe.ask("name", name)
            exec(test, names)
            os.write(report, b"%d\n" % number)


def start(role: str, pipes: tuple[int, int], output: int) -> subprocess.Popen[bytes]:
    """Starts this file in a sandbox, to do one of the two jobs above."""
    command = [*SANDBOX, Path(__file__).read_text(), role, *map(str, pipes)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=output, stderr=subprocess.DEVNULL, pass_fds=pipes, **USER
    )


def run(code: str, tests: list[str]) -> set[int]:
    """Returns the numbers of the tests that passed."""
    (code_reads, tests_write), (tests_read, code_writes) = os.pipe(), os.pipe()
    try:
        coder = start("code", (code_reads, code_writes), subprocess.DEVNULL)
        tester = start("tests", (tests_read, tests_write), subprocess.PIPE)
    finally:
        for end in code_reads, code_writes, tests_read, tests_write:
            os.close(end)
    with coder, tester:
        assert coder.stdin
        with contextlib.suppress(BrokenPipeError), coder.stdin:
            coder.stdin.write(json.dumps(code).encode())
        try:
            report = tester.communicate(json.dumps(tests).encode(), timeout=WALL_SECONDS)[0]
        except subprocess.TimeoutExpired as late:
            report = late.output or b""
        coder.kill()
        tester.kill()
    return set(map(int, report.split()))


def code_in(completion: str) -> str:
    """The last code fence after any thought, or else the whole reply."""
    reply = completion.rpartition("</think>")[2]
    if "<think>" in reply:
        return ""
    return (re.findall(r"```(?:python3?|py)?[ \t]*\n(.*?)```", reply, re.DOTALL) or [reply.strip()])[-1]


def checks_something(test: str) -> bool:
    """Whether a test does more than prepare for others, which any code would pass."""
    preparing = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef | ast.Assign
    return not all(isinstance(statement, preparing) for statement in ast.parse(test).body)


def judge(request: dict[str, Any]) -> float | None:
    tests = request["row"].get("tests") or request["row"].get("test_list")
    if not tests:
        sys.exit('a row needs a column "tests" or "test_list"')
    tests = [tests] if isinstance(tests, str) else tests
    try:
        checks = {number for number, test in enumerate(tests) if checks_something(test)}
    except SyntaxError as error:
        print(f"skipping a row whose tests are not Python: {error}", file=sys.stderr)
        return None
    if not checks:
        sys.exit("a row's tests only define things, so any code would pass: end them with a call or an assert")
    return len(run(code_in(request["completion"]), tests) & checks) / len(checks)


def main() -> None:
    try:
        trouble = subprocess.run([*SANDBOX, "pass"], capture_output=True, text=True, **USER).stderr
        passed = run("", ["pass"])
    except OSError as error:
        passed, trouble = set(), str(error)
    if not passed:
        sys.exit(f"no code is run without a sandbox: install bubblewrap 0.8 or later ({' '.join(trouble.split())})")
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps({"id": request["id"], "reward": judge(request)}), flush=True)


if sys.argv[0] == "-c":  # in a sandbox
    for limit, most in LIMITS.items():
        resource.setrlimit(getattr(resource, "RLIMIT_" + limit), (most, most))
    sys.set_int_max_str_digits(0)
    job: Callable[..., None] = serve_code if sys.argv[1] == "code" else run_tests
    job(int(sys.argv[2]), int(sys.argv[3]), json.load(sys.stdin))
else:
    main()
