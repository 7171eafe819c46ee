"""Check answers to varied JSON Schemas with an independent validator, and measure what the constraint costs.

The cost is in the server's CPU time, read from its /proc entry, so this needs Linux. Each batch of constrained
requests is followed by one of free requests for just as many tokens.
"""

import argparse
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jsonschema
import openai

from bench.costs import cpu_seconds

LEAVES: list[dict[str, Any]] = [
    {"type": "boolean"},
    {"type": "integer"},
    {"type": "number"},
    {"type": "integer", "minimum": -3, "exclusiveMaximum": 140},
    {"type": "number", "exclusiveMinimum": 0, "maximum": 2.5},
    {"type": "string"},
    {"type": "string", "minLength": 2, "maxLength": 12},
    {"type": ["string", "null"], "maxLength": 20},
    {"type": "string", "pattern": "^[A-Z]{2}-\\d{3}$"},
    {"type": "string", "format": "date"},
    {"type": "string", "format": "ipv4"},
    {"enum": ["red", "grün", 'say "hi"', 3, None]},
    {"const": {"a": [1]}},
    {"$ref": "#/$defs/chain"},
]
CHAIN = {"type": "object", "properties": {"next": {"$ref": "#/$defs/chain"}}, "additionalProperties": False}
NAMES = ["name", "age", "city", "tags", "ok", "größe"]


def value_schema(draw: random.Random, depth: int) -> dict[str, Any]:
    match draw.randrange(12) if depth else None:
        case 0:
            return object_schema(draw, depth - 1)
        case 1:
            return {"type": "array", "items": value_schema(draw, depth - 1), "minItems": 1, "maxItems": 2}
        case 2:
            return {"type": "array", "prefixItems": draw.sample(LEAVES, 2), "items": False}
        case 3:
            return {"anyOf": [value_schema(draw, depth - 1), value_schema(draw, depth - 1)]}
        case 4:
            return {"type": "object", "additionalProperties": draw.choice(LEAVES)}
    return draw.choice(LEAVES)


def object_schema(draw: random.Random, depth: int) -> dict[str, Any]:
    names = draw.sample(NAMES, draw.randint(1, 3))
    properties = {name: value_schema(draw, depth) for name in names}
    required = draw.sample(names, draw.randint(1, len(names)))
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def is_valid(text: str, schema: dict[str, Any]) -> bool:
    try:
        jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)
    except (ValueError, jsonschema.ValidationError):
        print(f"     {text!r} does not match {schema}")
        return False
    return True


def ask(client: openai.OpenAI, **fields: Any) -> Any:
    messages = [{"role": "user", "content": "Describe a person briefly, in JSON."}]
    return client.chat.completions.create(model="", messages=messages, **fields)


def ask_for(client: openai.OpenAI, seed: int, choices: int) -> tuple[dict[str, Any], Any]:
    """Returns the seed's schema, and the reply that was kept to it."""
    schema = object_schema(random.Random(seed), 2) | {"$defs": {"chain": CHAIN}}
    asked = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    return schema, ask(client, seed=seed, n=choices, max_tokens=64, response_format=asked)


def check_validity(client: openai.OpenAI, schemas: int, choices: int) -> bool:
    verdicts = []
    for seed in range(schemas):
        schema, reply = ask_for(client, seed, choices)
        verdicts += [is_valid(c.message.content, schema) for c in reply.choices if c.finish_reason == "stop"]
    print(
        f"Of {schemas * choices} answers to {schemas} schemas, {len(verdicts)} finished and {sum(verdicts)} are valid."
    )
    return all(verdicts)


def measure_cost(client: openai.OpenAI, pid: int, clients: int, batches: int) -> None:
    def constrained(seed: int) -> int:
        return ask_for(client, seed, 1)[1].usage.completion_tokens

    def free(tokens: int) -> None:
        ask(client, seed=1, max_tokens=tokens, extra_body={"ignore_eos": True})

    tokens, with_schema, without = 0, 0.0, 0.0
    with ThreadPoolExecutor(clients) as pool:
        for batch in range(batches):
            start = cpu_seconds(pid)
            lengths = list(pool.map(constrained, range(batch * clients, (batch + 1) * clients)))
            between = cpu_seconds(pid)
            list(pool.map(free, lengths))
            tokens += sum(lengths)
            with_schema += between - start
            without += cpu_seconds(pid) - between
    speeds = f"{tokens / with_schema:.0f} tokens a CPU second with a schema, and {tokens / without:.0f} without"
    print(f"{clients} at once: {speeds}. The cost is {1 - without / with_schema:.1%}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starling", default="bin/starling")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--schemas", type=int, default=64)
    parser.add_argument("--choices", type=int, default=20, help="for each schema")
    args = parser.parse_args()
    command = [args.starling, "serve", "--json", "--model", args.model, "--device", "cpu", "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            client = openai.OpenAI(base_url=json.loads(server.stdout.readline())["base_url"], api_key="unused")
            ask_for(client, 0, 1)  # the first sorts the vocabulary
            measure_cost(client, server.pid, clients=1, batches=12)
            measure_cost(client, server.pid, clients=16, batches=4)
            sys.exit(not check_validity(client, args.schemas, args.choices))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
