"""Runs the `python` and `sh` blocks of a Markdown page: `python pages.py PAGE`.

They run in order, in the current folder and one Python namespace. A block whose first line is
`# file: PATH` is written to that path instead.
"""

import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE = re.compile(r"(?:#|//) file: (.+)\n")


def run(page):
    text = page.read_text("utf-8")
    module = sys.modules["page"] = ModuleType("page")
    sys.path[0] = ""  # As in an interactive session.
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if file := _FILE.match(code):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(code[file.end() :], "utf-8")
        elif language == "python":
            above = "\n" * text.count("\n", 0, block.start(2))  # So that a traceback has the line.
            exec(compile(above + code, page, "exec"), vars(module))
        elif language == "sh":
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], check=True)


if __name__ == "__main__":
    run(Path(sys.argv[1]))
