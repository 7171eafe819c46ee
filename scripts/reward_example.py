"""A reward command: starling node --data FILE --reward-command 'python3 reward_example.py'

Each line of standard input is a request, and each line of standard output its reply.
"""

import json
import sys
from typing import Any


def reward(request: dict[str, Any]) -> float | None:
    """1 for the right answer, 0.5 for one that starts right, and None to skip a row without one."""
    wanted, given = request["answer"].casefold(), request["extracted"].casefold()
    if not wanted:
        return None
    if given == wanted:
        return 1.0
    return 0.5 if given.split()[:1] == wanted.split()[:1] else 0.0


for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps({"id": request["id"], "reward": reward(request)}), flush=True)
