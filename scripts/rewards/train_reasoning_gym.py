"""Trains on a Reasoning Gym task: python train_reasoning_gym.py leg_counting --model NAME --rounds 100

It writes the task's questions to TASK.jsonl, and starts `starling node` on them with the task's own scoring as the
reward. Other flags go to the node. It needs `pip install reasoning_gym`.
"""

import argparse
import functools
import json
from typing import Any

import reasoning_gym
from reasoning_gym.utils import SYSTEM_PROMPTS, extract_answer
from recipe import train


@functools.cache
def dataset(arguments: str) -> Any:
    return reasoning_gym.create_dataset(**json.loads(arguments))


def score(completions: list[Any], gym: list[str], index: list[int], **_: Any) -> list[float]:
    """The entry is made again from its seed, since its metadata may not survive as JSON."""
    task, entry = dataset(gym[0]), dataset(gym[0])[index[0]]
    return [task.score_answer(extract_answer(completion[0]["content"]), entry) for completion in completions]


def row_of(entry: dict[str, Any]) -> dict[str, Any]:
    """The answer is a whole right reply, so that --supervised-steps can teach its form."""
    prompt = [{"role": "system", "content": SYSTEM_PROMPTS["simple"]}, {"role": "user", "content": entry["question"]}]
    return {"prompt": prompt, "answer": "" if entry["answer"] is None else f"<answer>{entry['answer']}</answer>"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("task")
    parser.add_argument("--size", type=int, default=5000, help="questions to make")
    parser.add_argument("--settings", type=json.loads, default={}, help="the task's own, as a JSON object")
    args, flags = parser.parse_known_args()
    gym = json.dumps({"name": args.task, "size": args.size, "seed": 0, **args.settings})
    try:
        task = dataset(gym)
    except (ValueError, TypeError, AssertionError) as error:
        parser.error(f"{args.task}: {error}")
    train(args.task, (row_of(entry) | {"gym": gym, "index": i} for i, entry in enumerate(task)), score, flags)


if __name__ == "__main__":
    main()
