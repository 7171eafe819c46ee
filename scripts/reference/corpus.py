"""Strings and conversations that probe a tokenizer and a chat template."""

import random

CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|begin_of_text|>", "<|eot_id|>", "<mask>"]

FRAGMENTS = [
    "The the starling murmuration flocks over Rome at dusk and McDonald iPhone HTTPServer snake_case x I a".split(),
    "'s 't 're 've 'm 'll 'd 'S 'T 'RE 'Ve 'M 'lL 'D 'ſ 'x '' ’s don't I'M we'Re o'clock 'sample".split(),
    "0 7 42 123 1234 1000000 3.14159 -12 1,234,567 2e-3 0x1F 12:30 ٣٤٥٦ ４２ ² ½ Ⅷ ① 𝟙𝟚 \U00011de0\U00010d40".split(),
    [" ", " ", "  ", "   ", " " * 17, "\t", "\t\t", "\n", "\n\n", "\n\n\n", "\r\n", "\r", " \n", "\n ", " \n \n "],
    ["\u00a0", "\u3000", "\u2028", "\u2009", "\u0085", "\x0b", "\x0c", "\x1c", "\u200b", "\ufeff", "\u180e"],
    '. , ! ?! ... -- — ( ) [] {} " “ ” # #### $ % & * ** / // \\ \\boxed{ <answer> </answer> => += @ € ©'.split(),
    ["def f(x):\n    return x**2\n", "if (a < b) {\r\n\ti++;\r\n}", '{"k": [1, 2]}', "a.b/c?d=e&f", "\n1. ", ".\n\n"],
    "你好 世界。 こんにちは カタカナ 한국어 привет Ελλάδα مرحبا שלום नमस्ते สวัสดี naïve Straße İı ǅ".split(),
    "😀 👍🏽 👨‍👩‍👧 🇳🇱 ❤️ 1️⃣ \ufffd \ufdd0 \ue000 \U0010ffff \ua7cb \U0002ebf0 \x00 \x04 \x7f \xad".split(" "),
    "e\u0301 \u0301 a\u0323\u0307 a\u0307\u0323 \u1112\u1161\u11ab \u212b \u2126 ﬁ \u0958 a\u1df6\u0323 \uf900".split(),
    [*CONTROLS, "<think>", "</think>", "<tool_call>", "caf\u00e9", "cafe\u0301", "<|", "|>", "<|im_", "<|IM_END|>"],
]


def strings(count: int, seed: int) -> list[str]:
    """Every fragment alone, some long runs, and then random mixtures of fragments and arbitrary characters."""
    rng = random.Random(seed)

    def piece() -> str:
        if rng.random() < 0.08:
            code = rng.randrange(rng.choice([0x80, 0x800, 0x3400, 0x20000]))
            return "?" if 0xD800 <= code < 0xE000 else chr(code)
        return rng.choice(["", "", " "]) + rng.choice(rng.choice(FRAGMENTS))

    fixed = [
        "",
        *(f for kind in FRAGMENTS for f in kind),
        *(run * 700 for run in ["a", "ab", " ", "\n", "9", "!", "字"]),
    ]
    return fixed + ["".join(piece() for _ in range(rng.randint(2, 12))) for _ in range(count - len(fixed))]


def conversations() -> list[list[dict[str, str]]]:
    """Their contents hold no control token: there, Starling differs from transformers on purpose."""
    turns = [
        [("user", "What is 17 * 3?")],
        [("system", "Answer briefly."), ("user", "Convert 255 to base 16.")],
        [("user", "Hi"), ("assistant", "Hello!"), ("user", "Name a bird.")],
        [("system", ""), ("user", "")],
        [("user", "\n\n  padded\u00a0 \n"), ("assistant", " also padded\t"), ("user", "\n12 <")],
        [("user", "{{ 7 * 7 }} {% if x %} \\n ' \" <b>&amp;</b> <|im_")],
        [("system", "你好 😀"), ("user", "e\u0301\r\n\ufdd0<\ufdd0\ufdd0")],
        [("user", "Why?"), ("assistant", "<think>\nHmm.\n</think>\n\nBecause."), ("user", "<think> again")],
    ]
    return [[{"role": role, "content": content} for role, content in chat] for chat in turns]
