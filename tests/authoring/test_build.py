"""What goes into a build, when it is skipped, and how it fails."""

import json
import shutil
import subprocess
import sys

import pytest

import haymow
from haymow.authoring._manifest import read_manifest
from haymow.authoring._project import Project
from haymow.authoring._python import PythonBuild
from support.built import ROOT, built


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def bundle(folder):
    inputs = PythonBuild(read_manifest(folder)).inputs
    return {name for name in inputs if name.startswith(("own/", "dependencies/"))}


def write(folder, *names, text=""):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def install(project, name, *files, needs=()):
    site = project / ".venv/lib/python3.11/site-packages"
    write(site, *files)
    fields = [f"Name: {name}", "Version: 1.0", *(f"Requires-Dist: {need}" for need in needs)]
    write(site, f"{name}-1.0.dist-info/METADATA", text="\n".join(fields))
    write(site, f"{name}-1.0.dist-info/RECORD", text="".join(f"{file},,\n" for file in files))


def test_only_the_projects_own_modules_are_bundled(project):
    write(project, "rules/age.py", "rules/build/x.py", ".env", "notes.txt", "tests/support.py")
    write(project, "conftest.py", ".hidden/x.py", "dist/x.py", "env/pyvenv.cfg", "env/lib/x.py")
    (project / "rules/loop").symlink_to(project)
    assert bundle(project) == {"own/policy.py", "own/rules/age.py", "own/rules/build/x.py"}


def test_a_src_layout_works(project):
    write(project, "src/mine/__init__.py", "src/mine/rules.py")
    edit(project / "pyproject.toml", "[tool.haymow]", '[tool.haymow]\nentry = "mine.rules:Rules"')
    assert bundle(project) == {"own/mine/__init__.py", "own/mine/rules.py"}


def include(project, pattern):
    edit(project / "pyproject.toml", "[tool.haymow]", f'[tool.haymow]\ninclude = ["{pattern}"]')


@pytest.mark.parametrize("pattern", ["prompts/**", "**/*.txt"])
def test_data_files_are_included_at_any_depth(project, pattern):
    write(project, "prompts/a.txt", "prompts/old/b.txt")
    include(project, pattern)
    assert bundle(project) == {"own/policy.py", "own/prompts/a.txt", "own/prompts/old/b.txt"}


@pytest.mark.parametrize("pattern", ["**.txt", ".", "", "../*", "/*", "missing/*"])
def test_a_pattern_that_includes_nothing_is_named(command, project, pattern):
    include(project, pattern)
    done = command("build", project)
    assert done.exit_code == 1
    assert repr(pattern) in done.stderr


def test_dependencies_bring_what_they_need_in_a_guest_and_no_more(project):
    needs = ["b", "c; extra == 'x'", "d; extra == 'y'", "e; sys_platform == 'linux'"]
    install(project, "a", "a.py", "../../../bin/a", "a/componentize-py.toml", needs=needs)
    for name in "bcde":
        install(project, name, f"{name}.py", needs=["a"])
    edit(project / "pyproject.toml", "dependencies = []", 'dependencies = ["a[x]>=1"]')
    assert bundle(project) == {"own/policy.py", *(f"dependencies/{name}.py" for name in "abc")}


@pytest.mark.parametrize(
    ("declared", "complaint"),
    [
        ("pydantic", "pydantic needs pydantic-core, which has native code"),
        ("no-such-package", "no-such-package is not installed"),
        ("sortedcontainers<1", "sortedcontainers is installed at"),
        ("two words", "'two words' is not a requirement"),
    ],
)
def test_an_unusable_dependency_gives_its_line_and_cause(command, project, declared, complaint):
    edit(project / "pyproject.toml", "dependencies = []", f'dependencies = [\n  "{declared}",\n]')
    done = command("build", project)
    assert done.exit_code == 1
    assert f"pyproject.toml:7: {complaint}" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"0.0.65"', '"0.0.99"', "interface is '0.0.99', and must be one of: 0.0.60"),
        ('profile = "lossless"', 'profil = "lossless"', "no setting 'profil'"),
        ('"my-policy"', '"../../up"', "name is '../../up'"),
        ("dependencies = []", "dependencies = 3", "a list of strings"),
        ("[project]", "[project", "line 1"),
    ],
)
def test_a_bad_setting_is_named(command, project, old, new, complaint):
    edit(project / "pyproject.toml", old, new)
    done = command("build", project)
    assert done.exit_code == 2
    assert complaint in done.stderr


def test_settings_may_have_a_byte_order_mark_and_crlf(project):
    path = project / "pyproject.toml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_manifest(project).name == "my-policy"


def test_a_folder_that_is_no_project_says_so(command, tmp_path):
    assert command("build").exit_code == command("build", "missing").exit_code == 2
    with pytest.raises(haymow.LoadError, match="haymow new"):
        haymow.load(tmp_path)


def test_the_output_never_replaces_a_source_file(command, project):
    before = (project / "policy.py").read_bytes()
    assert command("build", project, "-o", project / "policy.py").exit_code == 2
    assert (project / "policy.py").read_bytes() == before


@pytest.fixture
def already_built(tmp_path):
    folder = shutil.copytree(ROOT / "examples/sqlite", tmp_path / "sqlite")
    (folder / "dist").mkdir(exist_ok=True)
    shutil.copy(built("examples/sqlite"), folder / "dist")
    return folder


@pytest.mark.slow
def test_only_a_change_that_matters_makes_a_build_stale(command, already_built):
    output = already_built / "dist/sqlite.wasm"
    write(already_built, "README.md", "test_policy.py")
    (already_built / "policy.py").touch()
    done = command("build", already_built)
    assert (done.stderr, done.stdout.strip()) == ("sqlite is up to date.\n", str(output))
    assert not Project.at(already_built, interface="0.0.60").is_built(output)
    write(already_built, "new.py")
    assert not Project.at(already_built).is_built(output)
    (already_built / "new.py").unlink()
    output.write_bytes(output.read_bytes()[:-1])
    assert not Project.at(already_built).is_built(output)


@pytest.mark.slow
def test_an_undeclared_package_is_not_bundled_by_accident(project):
    edit(project / "policy.py", "from haymow_guest", "import sortedcontainers\nfrom haymow_guest")
    with pytest.raises(haymow.LoadError, match=r"policy.py:3: .*'sortedcontainers'.*dependencies"):
        haymow.load(project)


@pytest.mark.slow
def test_a_missing_method_gives_the_line_of_its_class_and_keeps_the_last_build(command, project):
    write(project, "dist/my-policy.wasm", text="the last build")
    edit(project / "policy.py", "def messages", "def view")
    done = command("build", project)
    assert done.exit_code == 1
    assert done.stderr.splitlines()[1:] == [
        f"Error: {project / 'policy.py'}:6: Policy has no method messages. "
        "Add `def messages(self)`."
    ]
    assert (project / "dist/my-policy.wasm").read_text() == "the last build"


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("def push(self, message: Message)", "def push(self)", 10, "wrong arguments"),
        ("def __init__(self)", "def __init__(self, size)", 7, "wrong arguments"),
        ("def push(self,", "def push(:self,", 10, "SyntaxError: invalid syntax"),
        ("def push", "async def push", 10, "cannot be async"),
        ("Policy(Context)", "Policy", None, "no class that extends"),
        ("class Policy", "class Other(Context): ...\nclass Policy", None, "several policies"),
        ("class Policy", "import haymow_guest as g; g.setting('A')\nclass Policy", 6, "__init__"),
        ("return self.kept", "import no_such_module", 16, "No module named"),
    ],
)
def test_other_mistakes_are_found_before_the_component_runs(project, old, new, line, cause):
    """Runs the guest's own checks as plain Python, since each real build takes seconds."""
    edit(project / "policy.py", old, new)
    script = (
        "import sys; from haymow_guest import _startup as s; s.OWN = sys.path[0] = sys.argv[1];"
        "s.start('policy', '0.0.65', is_filter=False, has_checkpoints=False, marks=[])"
    )
    done = subprocess.run([sys.executable, "-c", script, project], capture_output=True, text=True)
    report = json.loads(done.stderr.partition("haymow-build-report: ")[2].splitlines()[0])
    assert (report["file"], report.get("line")) == (str(project / "policy.py"), line)
    assert cause in report["cause"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_javascript_build_says_what_to_do(command, tmp_path):
    command("new", "mine", "--lang", "js")
    assert "npm install" in command("build", "mine").stderr
    edit(tmp_path / "mine/policy.js", "messages() {", "messages( {")
    done = command("build", "mine")
    assert done.exit_code == 1
    assert "policy.js:20: SyntaxError" in done.stderr


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize(
    "policy",
    [
        'constructor() { reject("no", "unknown"); }',
        'push() { throw { payload: { code: () => "unknown", data: () => "no" } }; }',
    ],
    ids=["its constructor", "its inner context"],
)
def test_a_javascript_policy_returns_the_error_of(command, policy):
    command("new", "mine", "--lang", "js")
    script = f"""
        import {{ exportContext, reject }} from "./mine/haymow.js";
        const context = exportContext(class {{ {policy} }});
        try {{ new context.Context().push({{}}); }} catch ({{ payload }}) {{
          console.log(payload instanceof context.Error, payload.code(), payload.data());
        }}"""
    output = subprocess.check_output(["node", "--input-type=module", "-e", script], text=True)
    assert output == "true unknown no\n"
