"""Trains on a `verifiers` taskset: python train_verifiers.py reverse-text --model NAME --rounds 100

It writes the tasks to TASKSET.jsonl, and starts `starling node` on them with the tasks' own rewards. Other flags go
to the node. It needs `pip install verifiers` (0.4) and the taskset's package. A task must take one turn and no tools.
"""

import argparse
import asyncio
import contextlib
import functools
import inspect
import json
import uuid
from typing import Any

import verifiers.v1 as vf
from recipe import train
from verifiers.v1.graph import MessageNode
from verifiers.v1.runtimes import SubprocessConfig, make_runtime
from verifiers.v1.state import state_cls
from verifiers.v1.trace import TraceTask
from verifiers.v1.utils import loaders
from verifiers.v1.utils.decorators import invoke


@functools.cache
def load_config(text: str) -> Any:
    fields = json.loads(text)
    return loaders.taskset_config_type(fields["id"]).model_validate(fields)


def messages_of(task: Any) -> list[Any]:
    system, prompt = task.data.system_prompt, task.data.prompt
    turns = [vf.UserMessage(content=prompt)] if isinstance(prompt, str) else prompt
    return [vf.SystemMessage(content=system), *turns] if system else turns


def needs_runtime(task: Any) -> bool:
    """Whether a reward runs commands. Without a runtime, `verifiers` would pass over it in silence."""
    rewards = [*task.hooks("reward"), *(judge.score for judge in task.plugged_judges())]
    return any("runtime" in inspect.signature(reward).parameters for reward in rewards)


async def score_reply(task: Any, reply: str) -> float:
    """Scores the trace that a rollout with this reply would have left."""
    said = [*messages_of(task), vf.AssistantMessage(content=reply)]
    trace = vf.Trace(
        task=TraceTask(type=type(task).__name__, data=task.data, key=task.key, hash=task.hash),
        state=state_cls(type(task))(),
        agent=vf.AgentInfo(config=vf.AgentConfig(runtime=SubprocessConfig())),
        nodes=[MessageNode(parent=i - 1 if i else None, message=m, sampled=m is said[-1]) for i, m in enumerate(said)],
    )
    async with contextlib.AsyncExitStack() as cleanup:
        runtime = None
        if needs_runtime(task):
            runtime = make_runtime(SubprocessConfig(), name=f"starling-{uuid.uuid4().hex}")
            runtime.env = dict(task.runtime_env())
            cleanup.push_async_callback(runtime.stop)
            await runtime.start()
        for hook in task.setup, task.finalize:
            await invoke(hook, {"trace": trace, "runtime": runtime})
        await task.score(trace, runtime)
    return trace.reward


async def score(completions: list[Any], taskset: list[str], task: list[str], **_: Any) -> list[float]:
    config = load_config(taskset[0])
    kind = loaders.task_type(config.id)
    asked = kind(kind.data_type().model_validate_json(task[0]), config.task)
    return await asyncio.gather(*(score_reply(asked, completion[0]["content"]) for completion in completions))


def row_of(task: Any, taskset: str) -> dict[str, Any]:
    prompt = [message.model_dump(include={"role", "content"}) for message in messages_of(task)]
    return {"prompt": prompt, "taskset": taskset, "task": task.data.model_dump_json(exclude_defaults=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("taskset")
    parser.add_argument("--size", type=int, default=5000, help="the most tasks to take")
    parser.add_argument("--settings", type=json.loads, default={}, help="the taskset's own, as a JSON object")
    parser.add_argument("--unsandboxed", action="store_true", help="let a reward run its commands on this machine")
    args, flags = parser.parse_known_args()
    taskset = json.dumps({"id": args.taskset, **args.settings})
    config = load_config(taskset)
    loaded = loaders.load_taskset(config)
    tasks = list(loaded.take(args.size))
    own_loop = loaders.environment_class(config.id) is not loaders.environment_class("")
    tools = loaded.toolsets(config) or loaded.task_type().toolsets(config.task)
    if own_loop or tools or any(task.NEEDS_CONTAINER or task.data.image or not task.data.prompt for task in tasks):
        parser.error(f"{args.taskset} needs several turns, tools or a container, and this recipe gives one reply")
    if any(map(needs_runtime, tasks)) and not args.unsandboxed:
        parser.error(f"{args.taskset} runs commands to score a reply, perhaps the model's own code: see --unsandboxed")
    train(args.taskset.replace("/", "-"), (row_of(task, taskset) for task in tasks), score, flags)


if __name__ == "__main__":
    main()
