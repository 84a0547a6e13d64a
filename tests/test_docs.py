"""The README and the docs: their code runs, and their links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.pages import BLOCK

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def has_code(page):
    return any(block[1] in ("python", "sh") for block in BLOCK.finditer(page.read_text("utf-8")))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", list(filter(has_code, PAGES)), ids=lambda page: page.name)
def test_every_block_runs(page, tmp_path):
    (tmp_path / "examples").mkdir()
    for name in "haymaking.jsonl", "dict_store.py":
        shutil.copy(ROOT / "examples" / name, tmp_path / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        [sys.executable, ROOT / "tests/support/pages.py", page],
        cwd=tmp_path,
        env={**os.environ, "PATH": path, "HAYRIDE_DIR": str(tmp_path / ".hayride")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)$", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if f"({path})" not in readme] == []


def test_the_demo_reads_its_transcript_back_and_shows_compact_in_one_screen():
    output = subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], text=True)
    assert "All 5 messages came back equal" in output
    assert "[Notes on earlier messages" in output
    assert len(output.splitlines()) < 24


@pytest.mark.slow
def test_the_table_in_the_manual_is_what_compare_prints():
    page = (ROOT / "docs/reference/compare.md").read_text("utf-8")
    command, table = (block[2] for block in list(BLOCK.finditer(page))[:2])
    words = shlex.split(command.replace("\\\n", " "))
    output = subprocess.check_output([sys.executable, "-m", *words], cwd=ROOT, text=True)
    assert " ".join(table.split()) in " ".join(output.split())
