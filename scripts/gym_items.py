"""Writes Reasoning Gym's items for the paper's nine tasks, to check our solvers against.

python scripts/gym_items.py items.jsonl
STARLING_GYM_ITEMS=$PWD/items.jsonl go test -v -run ReasoningGym ./rollouts/tasks/internal/builtin
"""

import argparse
import json
from pathlib import Path
from typing import Any

import reasoning_gym
from reasoning_gym.logic.propositional_logic import Expression

TASKS = [
    "arc_1d",
    "base_conversion",
    "basic_arithmetic",
    "bf",
    "binary_matrix",
    "calendar_arithmetic",
    "decimal_arithmetic",
    "fraction_simplification",
    "propositional_logic",
]


def verdicts(dataset: Any, metadata: dict[str, Any]) -> dict[str, bool]:
    """A logic item has no one answer, so ask whether its example, and each literal, follows."""
    premises = [Expression.from_string(premise) for premise in metadata["premises"]]
    candidates = [metadata["example_answer"], *(sign + name for name in metadata["variables"] for sign in ("", "¬"))]
    return {text: dataset._is_valid_conclusion(premises, Expression.from_string(text)) for text in candidates}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="items of each task")
    args = parser.parse_args()
    with args.out.open("w", encoding="utf-8") as out:
        for task in TASKS:
            dataset = reasoning_gym.create_dataset(task, size=args.count, seed=1)
            for item in dataset:
                if task == "propositional_logic":
                    item["metadata"]["verdicts"] = verdicts(dataset, item["metadata"])
                print(json.dumps({"task": task, **item}, default=str), file=out)


if __name__ == "__main__":
    main()
