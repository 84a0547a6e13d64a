"""The window and the redactor that `haymow new` starts with, built in each language and run."""

import itertools
import json
import re
import subprocess
import sys
from contextlib import closing
from functools import cache

import pytest

import haymow
from haymow import Message, Text, Threads, ToolCall, conformance, formats
from haymow._loading import resolve
from haymow.authoring import build_folder, read_manifest, write_bindings
from haymow.conformance._advice import advice_for, language_of
from haymow.host import grant
from support import guests
from support.agents import AGENTS
from support.built import built
from support.calls import estimated, work
from support.described import described
from support.following import Follower, Told
from support.templates import CARGO_TARGET_DIR, lint, need_toolchain, new_project
from support.vectors import vectors

pytestmark = pytest.mark.slow

ADA = "ada@example.com"
LANGUAGES = ["rust", "go", "js"]

every_language = pytest.mark.parametrize("language", LANGUAGES)
# Only Rust builds quickly enough to run the oldest interface too.
every_build = pytest.mark.parametrize(
    ("language", "interface"),
    [(name, "0.0.65") for name in LANGUAGES] + [("rust", "0.0.60")],
)
both_templates = pytest.mark.parametrize("template", ["window", "redactor"])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Returns a new project's folder, which tests share and must not change."""

    @cache
    def make(language, template, interface):
        need_toolchain(language)
        folder = tmp_path_factory.mktemp("new") / f"{language}-{template}-{interface[-2:]}"
        return new_project(folder, language, interface, template)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CARGO_TARGET_DIR", CARGO_TARGET_DIR)
        yield lambda language, template, interface="0.0.65": make(language, template, interface)


@pytest.fixture
def binary(project):
    return lambda language, *which: (built if language == "js" else build_folder)(
        project(language, *which)
    )


@pytest.mark.parametrize(
    ("language", "template"), [("rust", "window"), ("python", "window"), ("python", "redactor")]
)
def test_it_passes_the_whole_suite(project, language, template):
    report = conformance.run(project(language, template), sandbox=language != "python", strict=True)
    assert report.ok, str(report)


@pytest.mark.parametrize(
    ("language", "template"),
    [(name, "redactor") for name in LANGUAGES] + [("go", "window"), ("js", "window")],
)
def test_it_keeps_its_claim(binary, language, template):
    inner = guests.keeper() if template == "redactor" else None
    claims = [check.id for check in conformance.CHECKS if check.id.startswith("claims")]
    report = conformance.run(binary(language, template), inner=inner, only=claims, strict=True)
    assert report.ok, str(report)
    assert any(result.outcome == "passed" for result in report.results)


@every_language
def test_advice_names_the_components_own_language(binary, language):
    [found] = resolve(binary(language, "window"), None, grant(None, None, None), sandbox=True)
    assert f"--lang {language} --template window" in advice_for("request.valid", language_of(found))


def conversations():
    """Each as its batches of messages, with a budget that it passes."""
    for case in vectors("assistance")["steps"]:
        messages = [Message.model_validate_json(json.dumps(it)) for it in case["messages"]]
        yield from (([[it] for it in messages], room) for room in (20, 40))
    for provider, agent in AGENTS.items():
        decode = getattr(formats, provider).decode
        yield [decode(items) for items, _ in itertools.islice(agent(1), 25)], 1500


@every_build
def test_the_window_follows_the_marks_as_they_are_specified(binary, language, interface):
    for batches, room in conversations():
        window = haymow.load(binary(language, "window", interface), env={"MAX_TOKENS": room})
        follower = Follower(room)
        with window.context() as context, closing(Told()) as told:
            for batch in batches:
                context.extend(batch)
                follower.slide(told.of(*batch))
                assert context.messages() == follower.messages()


@every_language
def test_the_window_holds_the_whole_request_to_what_the_provider_counts(binary, tmp_path, language):
    window = haymow.load(binary(language, "window"), env={"MAX_TOKENS": 4000})
    with Threads(tmp_path / "a.db", component=window) as threads:
        thread = threads.open("a", create=True)
        counts = work(thread, 40, lambda call: estimated(call) * 5 // 4)
        assert 3500 < max(counts) <= 4000
        view = thread.messages()
        assert len(view) < len(thread.history())
    with Threads(tmp_path / "a.db", component=window) as threads:
        assert threads.open("a").messages() == view


@every_build
def test_the_redactor_reaches_extra_and_its_values_are_put_back(binary, language, interface):
    def note(address):
        said = Text(text=f"\ufeffé 🌾 {address}, 干草 {address}", extra={"acme": {"to": address}})
        return Message.user(said, extra={"acme": {"rows": [f"{n} {address}" for n in range(3000)]}})

    with haymow.load(
        [binary(language, "redactor", interface), guests.keeper()]
    ).context() as context:
        context.push(note(ADA))
        call = context.call()
        [placeholder] = set(re.findall(r"\[email-\w+\]", repr(call.messages)))
        assert call.messages[-1] == note(placeholder)
        written = Message.assistant(ToolCall(id="c", name="mail", arguments={"to": placeholder}))
        assert call.finish(written)[0].calls[0].args == {"to": ADA}
        assert context.messages()[-1] == written


@pytest.mark.parametrize("language", ["rust", "go"])
def test_the_redactor_passes_on_a_refusal_and_goes_on(binary, language):
    with haymow.load([binary(language, "redactor"), guests.moody()]).context() as context:
        with pytest.raises(haymow.PushError, match=r"refused messages\[1\]") as caught:
            context.extend([Message.user("Hi"), Message.user(f"! {ADA}")])
        assert caught.value.accepted == 1
        assert context.messages() == [Message.user("Hi")]


@both_templates
@pytest.mark.parametrize("language", ["rust", "go"])
def test_without_the_hosts_marks_it_refuses_every_message(binary, language, template):
    unmarked = described(binary(language, template).read_bytes())
    stack = [unmarked, guests.keeper()] if template == "redactor" else unmarked
    context = haymow.load(stack).context()
    with context, pytest.raises(haymow.ContextError, match="needs haymow as its host"):
        context.push(Message.user(ADA))


@both_templates
@every_language
def test_it_passes_its_own_tests_and_its_linters(project, language, template):
    folder = project(language, template)
    if language == "go":
        write_bindings(read_manifest(folder))
    lint(folder, language)


@both_templates
def test_in_python_it_passes_its_own_tests(project, template):
    words = [sys.executable, "-m", "pytest", project("python", template)]
    assert "1 passed" in subprocess.run(words, capture_output=True, text=True).stdout
