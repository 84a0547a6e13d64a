"""Lists o200k's Chinese, Japanese and Korean tokens of more than one character.

    python benchmarks/list_cjk_words.py

It needs tiktoken, and rewrites haymow_guest/_tokens/_cjk_words.py.
"""

import re
from pathlib import Path

import tiktoken

from haymow_guest._tokens import _cjk

HEADER = '''"""From o200k_base, the vocabulary of OpenAI's tiktoken (MIT).

Written by benchmarks/list_cjk_words.py: do not edit.
"""

# ruff: noqa: E501, RUF001
# fmt: off

'''
TO_A_LINE = 40


def main() -> None:
    has_script = re.compile(f"[{_cjk.SCRIPTS}]").search
    tokens = tiktoken.get_encoding("o200k_base").token_byte_values()
    texts = sorted(token.decode(errors="replace") for token in tokens)
    words = [it for it in texts if len(it) > 1 and has_script(it) and not set(it) & {"\ufffd", "|"}]
    lines = ["|".join(words[at : at + TO_A_LINE]) for at in range(0, len(words), TO_A_LINE)]
    body = "\n".join(f"    {'|' * bool(number) + line!r}" for number, line in enumerate(lines))
    output = Path(_cjk.__file__).with_name("_cjk_words.py")
    output.write_text(f"{HEADER}WORDS = (\n{body}\n)\n", encoding="utf-8")


if __name__ == "__main__":
    main()
