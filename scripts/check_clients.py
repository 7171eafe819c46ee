"""Check that the OpenAI Agents SDK, LangChain and lm-evaluation-harness work against `starling serve` as they are.

The home should hold an agent trained on `calculator`. Everything runs on the CPU, in float32 and on loopback.
"""

import argparse
import asyncio
import json
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import Any, Literal

import agents
import lm_eval
import openai
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field

from check_export import Node, as_chat, report
from check_serving import starling_server

TOLERANCE = 2e-3  # in the log-probability of a whole choice


class Ticket(BaseModel):
    """A customer's message, sorted."""

    topic: Literal["card", "transfer", "other"]
    urgency: int = Field(ge=1, le=5)
    note: str | None = Field(max_length=30)


def check_agents() -> bool:
    called = []

    @agents.function_tool
    def calculator(expression: str) -> str:
        """Evaluates arithmetic."""
        called.append(expression)
        return str(4821 * 367)

    async def run() -> list[Any]:
        settings, question = agents.ModelSettings(temperature=0), "What is 4821 * 367?"
        instructions = "Use the calculator, then answer with the number alone."
        agent = agents.Agent("Sums", instructions=instructions, model="trained", model_settings=settings)
        whole = await agents.Runner.run(agent.clone(tools=[calculator]), question)
        streamed = agents.Runner.run_streamed(agent.clone(tools=[calculator]), question)
        async for _ in streamed.stream_events():
            pass
        typed = await agents.Runner.run(agent.clone(output_type=Ticket), "My card is lost.")
        return [whole.final_output, streamed.final_output, typed.final_output]

    agents.set_tracing_disabled(True)  # traces would go to OpenAI
    *answers, ticket = asyncio.run(run())
    passed = called == ["4821 * 367"] * 2 and answers == [str(4821 * 367)] * 2 and isinstance(ticket, Ticket)
    return report(passed, f"Agents SDK {agents.__version__}: called with {called}, answered {answers}, and {ticket!r}")


def check_structured() -> bool:
    client, question = openai.OpenAI(), "My card is lost."
    tickets = {
        method: ChatOpenAI(model="trained").with_structured_output(Ticket, method=method).invoke(question)
        for method in ("json_schema", "function_calling")
    }
    parsed = client.chat.completions.parse(model="trained", messages=as_chat(question), response_format=Ticket)
    tickets["chat.completions.parse"] = parsed.choices[0].message.parsed
    with client.responses.stream(model="trained", input=question, text_format=Ticket) as stream:
        tickets["responses.stream"] = stream.get_final_response().output_parsed
    passed = all(isinstance(ticket, Ticket) for ticket in tickets.values())
    return report(passed, f"LangChain's structured output, and openai {openai.__version__}: {tickets}")


def harness_tasks(folder: Path) -> list[dict[str, Any]]:
    """Returns a multiple-choice task and a generated one, over a file of sums that it writes."""
    draw, lines = random.Random(1), []
    for _ in range(20):
        a, b = draw.randint(1, 9), draw.randint(1, 9)
        choices = [str(a + b + miss) for miss in draw.sample([0, 1, 2, 10], 4)]
        row = {"question": f"{a} + {b}", "choices": choices, "right": choices.index(str(a + b)), "sum": str(a + b)}
        lines.append(json.dumps(row) + "\n")
    (folder / "sums.jsonl").write_text("".join(lines))
    common = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "sums.jsonl")}, "cache_dir": str(folder / "cache")},
        "test_split": "test",
        "doc_to_text": "2 + 2 = 4\n{{question}} =",
    }
    choice = {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "right"}
    generated = {
        "output_type": "generate_until",
        "doc_to_target": " {{sum}}",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": 4},
        "metric_list": [{"metric": "exact_match"}],
    }
    return [{"task": "choice", **common, **choice}, {"task": "generated", **common, **generated}]


def check_harness(node: Node, url: str, folder: Path) -> bool:
    export = folder / "hf"
    node.run("export", "--out", str(export))

    def evaluate(back_end: str, **arguments: Any) -> Any:
        return lm_eval.simple_evaluate(back_end, arguments, harness_tasks(folder), device="cpu", bootstrap_iters=0)

    ours = evaluate("local-completions", model="trained", base_url=url + "/v1/completions", tokenizer=str(export))
    theirs = evaluate("hf", pretrained=str(export))

    def replies(task: str) -> list[tuple[Any, Any]]:
        lists = [[r for sample in run["samples"][task] for r in sample["filtered_resps"]] for run in (ours, theirs)]
        return list(zip(*lists, strict=True))

    gap = max(abs(a[0] - b[0]) for a, b in replies("choice"))
    same_greedy = all(a[1] == b[1] for a, b in replies("choice"))
    same_texts = sum(a == b for a, b in replies("generated"))
    print(f"     serve: {ours['results']}\n     hf:    {theirs['results']}")
    passed = ours["results"]["choice"] == theirs["results"]["choice"] and gap <= TOLERANCE and same_greedy
    finding = f"log-probabilities within {gap:.1e} of hf's; {same_texts} of {len(replies('generated'))} texts the same"
    return report(passed, f"lm-evaluation-harness {lm_eval.__version__}: {finding}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", required=True)
    parser.add_argument("--starling", default="bin/starling")
    args = parser.parse_args()
    node = Node(args.starling, args.home)
    with starling_server(node) as url, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(OPENAI_BASE_URL=url + "/v1", OPENAI_API_KEY="unused")
        passed = check_agents() & check_structured() & check_harness(node, url, Path(scratch))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
