"""What `sandbox=False` takes, refuses and keeps apart."""

import gc
import json
import logging
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import haymow
import haymow_guest as guest
from haymow import Limits, LoadError, Message
from haymow.host import stage_of
from support import guests
from support.built import ROOT

HI = Message.user("Hi")
SAYING = """
from haymow_guest import Context, Message
{imports}
class Policy(Context):
    def push(self, message): pass
    def messages(self): return [Message.user(str({value}))]
"""


class Greeting(guest.Filter):
    def push(self, message):
        name = guest.setting("NAME", default="nobody", help="Whom to greet.")
        self.inner.push(message.rewrite(lambda text: f"{text} {name}"))


def project(folder, value="1", imports="", **modules):
    for name, text in {"policy": SAYING.format(imports=imports, value=value), **modules}.items():
        path = folder / f"{name.replace('__in__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
    return folder


def said(component):
    with component.context() as context:
        context.push(HI)
        return context.messages()[0].text


def test_a_class_runs_in_a_stack_with_its_own_settings(monkeypatch):
    monkeypatch.setenv("NAME", "the process")
    assert said(haymow.load([Greeting, "window"], sandbox=False)) == "Hi nobody"
    inner = haymow.load([Greeting, "in-memory"], env={"NAME": "Bo"}, sandbox=False)
    assert said(haymow.load([Greeting, inner], env={"NAME": "Ada"}, sandbox=False)) == "Hi Ada Bo"
    assert inner.description.settings["NAME"].help == "Whom to greet."
    assert guest.setting("NAME") == "the process"


def test_either_kind_of_stage_can_stand_behind_the_other():
    last = haymow.load([Greeting, haymow.load(guests.keeper("0.0.60"))], sandbox=False)
    assert said(haymow.load([guests.passing_on(), last])) == "Hi nobody"


def test_threads_of_this_process_do_not_share_settings():
    def greet(name):
        return said(haymow.load([Greeting, "in-memory"], env={"NAME": name}, sandbox=False))

    names = list(map(str, range(12)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(greet, names)) == [f"Hi {name}" for name in names]


def test_two_projects_keep_their_modules_apart_and_leave_none_behind(tmp_path):
    before = sys.path.copy()
    first, second = (
        haymow.load(
            project(tmp_path / n, "rules.N", "import rules", rules=f"N = {n}"), sandbox=False
        )
        for n in "12"
    )
    first.context()  # Never closed.
    assert (said(first), said(second)) == ("1", "2")
    gc.collect()
    assert not [name for name in sys.modules if name.startswith("_haymow_project")]
    assert (sys.path, list(tmp_path.rglob("__pycache__"))) == (before, [])


@pytest.mark.parametrize(
    ("imports", "value"),
    [
        ("import pack.deep", "pack.deep.N"),
        ("import pack.deep as deep", "deep.N"),
        ("from pack import *", "N"),
        ("from loose import part", "part.N"),
        ("import importlib, pack", "importlib.import_module('.deep', pack.__name__).N"),
        ("from importlib.resources import files; import pack", "(files(pack) / 'n').read_text()"),
        ("import pkgutil, pack", "pkgutil.get_data(pack.__name__, 'n').decode()"),
        ("import pack.deep, pickle", "pickle.loads(pickle.dumps(pack.deep.Box(5))).n"),
        ("import pydantic_core, os.path", "pydantic_core.from_json(os.path.basename('a/5'))"),
    ],
)
def test_imports_work_as_in_any_program(tmp_path, imports, value):
    deep = """
        from __future__ import annotations
        from dataclasses import dataclass
        N = 5
        @dataclass
        class Box:
            n: int"""
    modules = {"pack__in____init__": "from .deep import N", "pack__in__deep": deep}
    project(tmp_path, value, imports, loose__in__part="N = 5", **modules)
    (tmp_path / "pack/n").write_text("5")
    assert said(haymow.load(tmp_path, sandbox=False)) == "5"


@pytest.mark.parametrize("call", ["import_module('rules')", "resources.files('rules')"])
def test_a_module_of_the_project_that_is_named_by_a_string_gets_the_remedy(tmp_path, call):
    project(tmp_path, imports=f"import importlib.resources; importlib.{call}", rules="")
    with pytest.raises(LoadError, match=r"policy.py:3: .*pass rules.__name__"):
        haymow.load(tmp_path, sandbox=False)


@pytest.mark.parametrize(
    ("imports", "value"),
    [
        ("import os", "os.environ.get('A')"),
        ("import os as system", "system.getenv('A')"),
        ("from os import environ as variables", "variables['A']"),
        ("from os import *", "getenv('A')"),
        ("import os.path", "os.path.expandvars('$A')"),
        ("import os", "getattr(os, 'environ')"),
    ],
)
def test_a_project_that_would_read_the_processs_environment_is_refused(tmp_path, imports, value):
    project(tmp_path, "rules.a()", "import rules", rules=f"{imports}\ndef a(): return {value}")
    with pytest.raises(LoadError, match=r"rules.py:\d: .*haymow_guest.setting"):
        haymow.load(tmp_path, sandbox=False)


def test_a_script_that_the_policy_never_imports_may_read_the_environment(tmp_path):
    project(tmp_path, deploy="import os; os.environ['HOME']")
    assert said(haymow.load(tmp_path, sandbox=False)) == "1"


def test_contexts_leave_no_loggers_behind(tmp_path):
    folder = project(tmp_path, "1", "import logging; logging.getLogger(__name__)")
    before = set(logging.Logger.manager.loggerDict)
    haymow.load(folder, sandbox=False).context().close()
    assert set(logging.Logger.manager.loggerDict) <= before


def test_run_keeps_whatever_a_policy_writes_out_of_its_data(command, tmp_path):
    project(tmp_path / "p", "pprint.pp('noise') or 7", "import pprint")
    done = command("run", "p", "--no-sandbox")
    assert (json.loads(done.stdout)[0]["content"][0]["text"], done.stderr) == ("7", "'noise'\n")


def test_an_edit_takes_effect_at_the_next_load_and_changes_the_identity(tmp_path):
    first, again, edited = (haymow.load(project(tmp_path, it), sandbox=False) for it in "112")
    assert (said(first), said(edited)) == ("1", "2")
    assert stage_of(first).identity == stage_of(again).identity != stage_of(edited).identity


def test_classes_of_one_name_have_identities_of_their_own():
    def identity(policy):
        return stage_of(haymow.load([policy, "in-memory"], sandbox=False)).identity

    twins = [type("Twin", (Greeting,), {}) for _ in range(2)]
    assert identity(twins[0]) == identity(twins[0]) != identity(twins[1])


def test_a_crash_keeps_the_exception_and_its_line_for_a_debugger(tmp_path):
    with pytest.raises(haymow.TrapError, match=r'policy.py", line 6') as caught:
        said(haymow.load(project(tmp_path, "1 / 0"), sandbox=False))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert "_in_process" not in caught.value.stderr


def test_an_interrupt_is_no_crash_but_closes_the_context(tmp_path):
    folder = project(tmp_path, "stop()", "def stop(): raise KeyboardInterrupt")
    context = haymow.load(folder, sandbox=False).context()
    with pytest.raises(KeyboardInterrupt):
        context.messages()
    assert context.closed


@pytest.mark.parametrize(
    ("imports", "complaint"),
    [
        ("def f(:", r"policy.py:3: SyntaxError"),
        ("import nowhere", r"policy.py:3: .*'nowhere'.* installed beside haymow"),
        ("from haymow_guest import setting; setting('A')", "policy.py:3: .*Read it in __init__"),
        ("class Other(Context): ...", 'several policies .* entry = "policy:Other"'),
    ],
)
def test_a_mistake_in_the_source_is_a_load_error_with_its_place(tmp_path, imports, complaint):
    with pytest.raises(LoadError, match=complaint):
        haymow.load(project(tmp_path, imports=imports), env={"A": "1"}, sandbox=False)


@pytest.mark.parametrize(
    ("source", "options", "complaint"),
    [
        (Greeting, {"sandbox": True}, "pass sandbox=False"),
        ("window", {"sandbox": None}, "must be True or False"),
        ("window", {"mounts": {"/data": ROOT}}, "mounts cannot be applied"),
        ("window", {"limits": Limits(timeout=1)}, "limits cannot be applied"),
        ("window", {"sha256": "00"}, "sha256 cannot be applied"),
        ("ctx.wasm", {}, "Only Python source can"),
        (b"\0asm", {}, "Only Python source can"),
        (ROOT / "examples/javascript", {}, "not a Python project"),
        (dict, {}, "must extend haymow_guest.Context"),
        (Greeting(), {}, "not an instance"),
        (type("Half", (guest.Context,), {}), {}, "Half has no method push"),
        (Greeting, {}, "is a filter"),
    ],
)
def test_what_cannot_be_honoured_is_refused(source, options, complaint):
    with pytest.raises(LoadError, match=complaint):
        haymow.load(source, **{"sandbox": False} | options)


def test_it_imports_no_wasmtime_and_writes_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HAYMOW_CACHE_DIR", str(tmp_path))
    script = """
        import sys, haymow
        with haymow.Threads(":memory:", component=haymow.load("window", sandbox=False)) as threads:
            threads.create().messages()
        assert "wasmtime" not in sys.modules"""
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
    assert not list(tmp_path.iterdir())


def test_run_and_threads_take_the_flag_and_keep_stdout_for_data(command, tmp_path):
    project(tmp_path / "p", "print('noise') or 7")
    done = command("run", ROOT / "examples/redact", "--inner", "p", "--no-sandbox")
    assert (json.loads(done.stdout)[0]["content"][0]["text"], done.stderr) == ("7", "noise\n")
    (tmp_path / "chat.json").write_text(done.stdout)
    flags = "--store", "a.db", "--component", "p", "--no-sandbox"
    assert command("threads", "import", "t", "chat.json", *flags).exit_code == 0
    assert '"7"' in command("threads", "export", "t", *flags).stdout
    assert not list(tmp_path.rglob("*.wasm"))


def test_test_says_which_checks_it_could_not_make(command, tmp_path):
    command("new", "mine")
    done = command("test", "mine", "--no-sandbox", "--only", "interface.types,memory,errors")
    assert done.exit_code == 0
    assert "2 passed, 3 skipped" in done.stdout
    assert "could not check interface.types, memory.reads, memory.dropped" in done.stdout
    policy = tmp_path / "mine/policy.py"
    policy.write_text(policy.read_text().replace("return self.kept", "return self.kept[1:]"))
    done = command("test", "mine", "--no-sandbox", "--only", "history.order")
    assert (done.exit_code, "--seed 0 --no-sandbox" in done.stdout) == (1, True)
