"""docs/reference/contract.md says what the checks check."""

from haymow.conformance import CHECKS
from support.built import ROOT


def test_the_page_lists_exactly_the_checks():
    lines = (ROOT / "docs/reference/contract.md").read_text(encoding="utf-8").splitlines()
    listed = [line for line in lines if "| MUST |" in line or "| SHOULD |" in line]
    assert listed == [f"| `{it.id}` | {it.level} | {it.requirement} |" for it in CHECKS]
