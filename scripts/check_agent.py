"""Check that an agent trained on `calculator` calls its tool alike wherever it is run, and gives the right answer.

Each program is asked twice: with the tool in the request, and with none, so that the export has to bring its own.
Everything runs on the CPU, in float32 and on loopback. llama.cpp and Ollama are left out unless named.
"""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers as tf

from check_export import Node, as_chat, call, llama_server, report
from check_serving import ollama_server, starling_server

SUMS = {"4821 * 367": 4821 * 367, "90412 - 5533": 90412 - 5533, "718 + 26094": 718 + 26094}
PARAMETERS = {"type": "object", "properties": {"expression": {"type": "string"}}, "required": ["expression"]}
FUNCTION = {"name": "calculator", "description": "Evaluates arithmetic.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
MAX_TOKENS = 64

Message = dict[str, Any]
Chat = Callable[[list[Message], list[Any] | None], Message]


def over_http(url: str) -> Chat:
    def chat(messages: list[Message], tools: list[Any] | None) -> Message:
        body = {"model": "trained", "messages": messages, "temperature": 0, "max_tokens": MAX_TOKENS}
        reply = call(url + "/v1/chat/completions", body | ({"tools": tools} if tools else {}))
        return reply["choices"][0]["message"]

    return chat


def in_transformers(folder: Path) -> Chat:
    tokenizer: Any = tf.AutoTokenizer.from_pretrained(folder)
    model: Any = tf.AutoModelForCausalLM.from_pretrained(folder)

    def chat(messages: list[Message], tools: list[Any] | None) -> Message:
        inputs = tokenizer.apply_chat_template(messages, tools=tools, add_generation_prompt=True, return_tensors="pt")
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=MAX_TOKENS)
        text = tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return with_calls({"role": "assistant", "content": text})

    return chat


def with_calls(message: Message) -> Message:
    """Reads a call that a program has left as text, as transformers always does and servers do without tools."""
    written = re.search(r"<tool_call>(.*?)</tool_call>", message.get("content") or "", re.S)
    if not written:
        return message
    called = json.loads(written[1])
    function = {"name": called["name"], "arguments": json.dumps(called["arguments"])}
    return {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "type": "function", "function": function}]}


def play(chat: Chat, expression: str, tools: list[Any] | None) -> tuple[Any, str]:
    """Returns the first call, and the answer that follows its result."""
    messages: list[Message] = [*as_chat(f"What is {expression}?")]
    turn = chat(messages, tools) if tools else with_calls(chat(messages, None))
    if not turn.get("tool_calls"):
        return None, turn["content"]
    first = turn["tool_calls"][0]
    arguments = json.loads(first["function"]["arguments"])
    result = str(SUMS.get(arguments.get("expression"), "Error"))
    answer = chat([*messages, turn, {"role": "tool", "tool_call_id": first["id"], "content": result}], tools)
    return (first["function"]["name"], arguments), (answer["content"] or "").strip()


def check(program: str, chat: Chat) -> bool:
    wrong = {}
    for tools in (TOOLS, None):
        for expression, value in SUMS.items():
            played = play(chat, expression, tools)
            if played != (("calculator", {"expression": expression}), str(value)):
                wrong[expression, bool(tools)] = played
    total = 2 * len(SUMS)
    return report(not wrong, f"{program}: {total - len(wrong)} of {total} have the right call and answer {wrong or ''}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", required=True)
    parser.add_argument("--starling", default="bin/starling")
    parser.add_argument("--llama-server", metavar="PATH")
    parser.add_argument("--ollama", metavar="PATH")
    args = parser.parse_args()
    tf.logging.disable_progress_bar()
    node = Node(args.starling, args.home)
    asked = [json.loads(node.run("ask", "--json", "--greedy", f"What is {text}?"))["answer"] for text in SUMS]
    passed = report(asked == [str(value) for value in SUMS.values()], f"ask: {asked}")
    with starling_server(node) as url:
        passed &= check("serve", over_http(url))
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ("hf", "gguf"):
            node.run("export", "--format", kind, "--out", str(Path(scratch, kind)))
        passed &= check("transformers", in_transformers(Path(scratch, "hf")))
        if args.llama_server:
            with llama_server(args.llama_server, Path(scratch, "gguf", "model.gguf")) as url:
                passed &= check("llama-server", over_http(url))
        if args.ollama:
            with ollama_server(args.ollama, Path(scratch, "gguf")) as url:
                passed &= check("Ollama", over_http(url))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
