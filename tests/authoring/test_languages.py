"""The Rust, Go and JavaScript templates, built with their real toolchains and run."""

import json
from functools import cache
from pathlib import Path

import pytest

import haymow
from haymow import Blob, Message, ToolCall, conformance
from haymow.authoring import build_folder, read_manifest, write_bindings
from haymow.authoring._toolchains._rust import choose_target
from haymow.host import examine
from support import guests
from support.built import built
from support.described import described
from support.templates import (
    CARGO_TARGET_DIR,
    edit,
    lint,
    make_filter,
    need_toolchain,
    new_project,
    run,
)
from support.toolchains import need
from support.vectors import vectors

pytestmark = pytest.mark.slow

compiled = pytest.mark.parametrize("language", ["rust", "go"])
every_build = pytest.mark.parametrize(
    ("language", "interface"),
    [("js", "0.0.65")] + [(name, at) for name in ("rust", "go") for at in ("0.0.60", "0.0.65")],
)
every_shape = pytest.mark.parametrize("interface", ["0.0.60", "0.0.62", "0.0.65"])


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Returns a new project's folder, which tests share and must not change."""

    @cache
    def make(language, interface, is_filter):
        need_toolchain(language)
        name = f"{language}-{interface[-2:]}{'-filter' * is_filter}"
        folder = new_project(tmp_path_factory.mktemp("with spaces") / name, language, interface)
        return make_filter(folder, language) if is_filter else folder

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CARGO_TARGET_DIR", CARGO_TARGET_DIR)
        yield lambda language, interface="0.0.65", is_filter=False: make(
            language, interface, is_filter
        )


@pytest.fixture
def source(template):
    return lambda language, *interface: (
        built("examples/javascript") if language == "js" else template(language, *interface)
    )


def unchecked(source):
    """Its binary with no declared settings, so that the host passes on any name and value."""
    path = build_folder(source) if source.is_dir() else source
    return described(path.read_bytes(), complete=False)


def view_of(component, *messages):
    with component.context() as context:
        context.extend(messages)
        return context.messages()


def assert_passes(source, **options):
    report = conformance.run(source, strict=True, **options)
    assert report.ok, str(report)
    return {result.check.id for result in report.results if result.outcome == "passed"}


@compiled
def test_a_new_project_passes_the_whole_suite_through_the_bridge(template, language):
    optional = ("claims", "calls", "questions", "checkpoints")
    required = {check.id for check in conformance.CHECKS if not check.id.startswith(optional)}
    assert assert_passes(template(language)) == required
    report = examine(build_folder(template(language)).read_bytes(), language)
    assert (report.is_bridged, report.inner_version) == (True, None)
    assert (report.description.profile, *report.description.settings) == ("lossless", "KEEP_BLOBS")


@compiled
def test_a_filter_passes_the_suite(template, language):
    passed = assert_passes(template(language, is_filter=True))
    assert passed >= {"agent.messages", "memory.reads", "memory.dropped"}


@compiled
def test_a_filter_refuses_and_passes_on_the_inner_contexts_error(template, language):
    with haymow.load([template(language, is_filter=True), guests.moody()]).context() as context:
        with pytest.raises(haymow.PushError, match="no passwords"):
            context.push(Message.user("My password is hay"))
        with pytest.raises(haymow.ContextError) as through:
            context.push(Message.user("!"))
        context.push(Message.user("Hi"))
        assert context.messages() == [Message.user("Hi")]
    with pytest.raises(haymow.ContextError) as direct:
        view_of(haymow.load(guests.moody()), Message.user("!"))
    assert (through.value.code, through.value.data) == (direct.value.code, direct.value.data)


@pytest.mark.parametrize(("outer", "inner"), [("rust", "go"), ("go", "rust")])
def test_a_filter_and_its_inner_component_compose_with_wac(template, tmp_path, outer, inner):
    wac, both = need("wac"), tmp_path / "both.wasm"
    socket, plug = build_folder(template(outer, is_filter=True)), build_folder(template(inner))
    run(tmp_path, wac, "plug", socket, "--plug", plug, "-o", both)
    assert examine(both.read_bytes(), "both").is_bridged
    assert assert_passes(both) >= {"agent.messages", "errors.methods"}
    component = haymow.load(both, env={"KEEP_BLOBS": "no"})
    assert view_of(component, Message.user(Blob(data=b"x")))[0].text == "[file removed]"
    with pytest.raises(haymow.PushError, match="no passwords"):
        view_of(component, Message.user("My password is hay"))


@every_build
def test_the_envelope_is_told_from_every_other_blob(source, language, interface):
    cases = [case for case in vectors("envelope")["round_trips"] if case["interface"] == interface]
    messages = [Message.model_validate_json(json.dumps(case["message"])) for case in cases]
    assert view_of(haymow.load(source(language, interface)), *messages) == messages
    component = haymow.load(source(language, interface), env={"KEEP_BLOBS": " Off "})
    removed = Message.user("[file removed]")
    assert view_of(component, *messages) == [
        removed if isinstance(message.content[0], Blob) else message for message in messages
    ]
    call = ToolCall(name="see", id="c1")
    mixed = Message.assistant(Blob(data=b"x"), call, labels=["a"])
    assert view_of(component, mixed) == [Message.assistant("[file removed]", call, labels=["a"])]


@pytest.mark.parametrize("language", ["js", "rust", "go"])
def test_a_bad_setting_is_the_answer_to_every_call(source, language):
    with haymow.load(
        unchecked(source(language)), env={"KEEP_BLOBS": "perhaps"}
    ).context() as context:
        for call in (context.messages, lambda: context.push(Message.user("Hi"))):
            with pytest.raises(haymow.ContextError, match='KEEP_BLOBS="perhaps"') as caught:
                call()
            assert caught.value.code == "unknown"


@pytest.mark.parametrize("is_filter", [False, True])
def test_go_keeps_its_messages_though_it_collects_all_the_time(template, is_filter):
    inner = haymow.load(guests.keeper()) if is_filter else None
    component = haymow.load(
        unchecked(template("go", is_filter=is_filter)), inner=inner, env={"GOGC": "1"}
    )
    messages = [Message.user(f"{n} " * (n * 7 % 900), labels=[f"l{n}"]) for n in range(1, 600)]
    with component.context() as context:
        for start in range(0, len(messages), 20):
            context.extend(messages[start : start + 20])
            assert context.messages() == messages[: start + 20]


@compiled
@pytest.mark.parametrize("size", [1 << 20, 4 << 20])
def test_running_out_of_memory_names_the_limit(template, language, size):
    component = haymow.load(template(language), limits=haymow.Limits(memory=48 << 20))
    with component.context() as context, pytest.raises(haymow.LimitError, match="in push"):
        context.extend([Message.user("x" * size)] * 50)


def test_go_frees_large_messages_that_it_does_not_keep(template):
    limits = haymow.Limits(memory=128 << 20)
    component = haymow.load(template("go"), env={"KEEP_BLOBS": "no"}, limits=limits)
    view = view_of(component, *[Message.user(Blob(data=bytes(1 << 20)))] * 150)
    assert view == [Message.user("[file removed]")] * 150


@pytest.mark.parametrize(
    ("language", "file", "old", "panic"),
    [
        ("rust", "src/lib.rs", 'return reject("empty message");', 'panic!("out of hay");'),
        ("go", "policy.go", 'return haymow.Reject("empty message")', 'panic("out of hay")'),
    ],
    ids=["rust", "go"],
)
def test_a_project_from_a_mistake_to_a_panic(template, command, language, file, old, panic):
    template(language)
    assert command("new", "2nd", "--lang", language).exit_code == 0
    edit(Path("2nd", file), old, "mistaken()")
    failed = command("build", "2nd")
    assert failed.exit_code == 1
    assert f"{file}:" in failed.stderr
    assert "mistaken" in failed.stderr
    edit(Path("2nd", file), "mistaken()", panic)
    assert "Built" in command("build", "2nd").stderr
    assert "up to date" in command("build", "2nd").stderr
    with pytest.raises(haymow.TrapError, match="out of hay"):
        view_of(haymow.load("2nd"), Message.user())


@every_shape
def test_rust_passes_its_own_tests_and_its_linters(template, interface):
    folder = template("rust", interface)
    assert "2 passed" in lint(folder, "rust")
    wasm = ["--target", choose_target(folder)]
    for flags in (wasm, [*wasm, "--all-features"], ["--all-targets", "--all-features"]):
        run(folder, "cargo", "clippy", "--release", *flags, "--", "-Dwarnings")


@every_shape
def test_go_passes_its_own_tests_and_its_linters(template, interface):
    folder = template("go", interface)
    write_bindings(read_manifest(folder))
    assert lint(folder, "go").count("--- PASS") == 2


def test_gos_glue_passes_its_linter(template):
    folder = template("go", is_filter=True)
    write_bindings(read_manifest(folder))
    # The generated files beside it convert addresses and leave out the names of fields.
    flags = ("-tags=filter", "-unsafeptr=false", "-composites=false")
    run(folder, "go", "vet", *flags, "./bindings/...", GOOS="wasip1", GOARCH="wasm")


_TELL = """
import { isEnvelope } from "./parts.js";
const native = ({ tag, val }) => ({
  tag,
  val: tag === "blob" ? Buffer.from(val, "base64") : { contentType: val?.["content-type"] },
});
const told = (parts) => parts.flatMap((part, index) => (isEnvelope(native(part)) ? [index] : []));
console.log(JSON.stringify(JSON.parse(process.env.CONTENTS).map(told)));
"""


@every_shape
def test_javascript_passes_its_own_tests_the_vectors_and_its_linter(template, interface):
    folder = template("js", interface)
    assert "pass 3" in lint(folder, "js")
    published = vectors("envelope")
    cases = [
        c for c in published["round_trips"] + published["changed"] if c["interface"] == interface
    ]
    contents = json.dumps([case["wit"]["content"] for case in cases])
    told = run(folder, "node", "--input-type=module", "--eval", _TELL, CONTENTS=contents)
    assert json.loads(told) == [[each["index"] for each in case["envelopes"]] for case in cases]
