"""Mistakes that are reported before the slow part of a build, and what is no mistake."""

import pytest

import haymow
from haymow.authoring._python import PythonBuild


class SlowPartReached(Exception):
    pass


@pytest.fixture
def build(project, monkeypatch):
    def slow_part(*arguments, **options):
        raise SlowPartReached

    monkeypatch.setattr(PythonBuild, "_componentize", slow_part)

    def run(old, new, **modules):
        policy = project / "policy.py"
        assert old in policy.read_text()
        policy.write_text(policy.read_text().replace(old, new))
        for name, text in modules.items():
            (project / f"{name}.py").write_text(text)
        haymow.load(project)

    return run


TOP = "class Policy"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("def push(self,", "def push(:self,", "policy.py:10: SyntaxError"),
        ("        return", "return", "policy.py:16: IndentationError"),
        ('reject("empty message")', 'reject(f"empty {message}"', "policy.py:12: SyntaxError"),
        (TOP, f"import broken\n{TOP}", "broken.py:1: SyntaxError"),
        ("def messages", "def view", r"policy.py:6: Policy has no method messages. Add `def"),
        ("def push", "def add", "policy.py:6: Policy has no method push"),
        (TOP, f"import yaml.loader\n{TOP}", r"policy.py:6: .*'yaml'.*\[project\] dependencies"),
        (TOP, f"from rules import x\n{TOP}", "rules.py:1: .*'requests'"),
        ("return self.kept", "from haymow import load", "policy.py:16: .*imports haymow_guest"),
    ],
)
def test_a_certain_mistake_is_reported_at_once(build, old, new, complaint):
    with pytest.raises(haymow.LoadError, match=complaint):
        build(old, new, broken="def (", rules="import requests")


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize(
    ("file", "encoding", "line"),
    [("policy.py", "utf-16", 1), ("pyproject.toml", "utf-16", 1), ("pyproject.toml", "cp1252", 2)],
)
def test_a_file_that_is_not_utf_8_is_named_with_the_remedy(project, sandbox, file, encoding, line):
    path = project / file
    path.write_text(f"#\n# Café\n{path.read_text()}", encoding)
    with pytest.raises(haymow.LoadError, match=f"{file}:{line}: .* Save the file as UTF-8"):
        haymow.load(project, sandbox=sandbox)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (TOP, f"type Kept = list[Message]\n{TOP}"),
        (TOP, f"def first[T](\n  items: list[T]): ...\n{TOP}"),
        (TOP, f'x = [\n  1,\n  f"{{d["k"]}}"]\n{TOP}'),
        (TOP, f'x = f"{{\n  1}}"\n{TOP}'),
        (TOP, f'x = f"{{"(" + ")" * 2}}" f"{{"]"}}"\n{TOP}'),
        (TOP, f'x = f"""\n{{"""a b"""}}\n"""\n{TOP}'),
        (TOP, f"x = t'{{1}}'\n{TOP}"),
        (TOP, f"try: pass\nexcept KeyError, OSError: pass\n{TOP}"),
        (TOP, f"try: import ujson\nexcept ImportError: pass\n{TOP}"),
        (TOP, f"import typing\nif typing.TYPE_CHECKING: import numpy\n{TOP}"),
        (TOP, f"import annotationlib\n{TOP}"),
        (TOP, f"import sys; sys.path.append('/1/vendor'); import vendored\n{TOP}"),
        ("def messages(self)", "messages = lambda self: []\n    def view(self)"),
        ("    def messages(self)", "class Last(Policy):\n    def messages(self)"),
    ],
)
def test_what_a_components_python_may_accept_is_left_to_the_build(build, old, new):
    with pytest.raises(SlowPartReached):
        build(old, new, unused_script="import numpy\nprint 1")
