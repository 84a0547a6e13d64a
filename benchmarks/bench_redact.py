"""What `redact` finds and what it spoils, beside gitleaks and detect-secrets, and how fast it is.

It needs Go, to fetch gitleaks, and `pip install rstr detect-secrets`. Keys are generated from the
shapes in gitleaks' rules, so none is real, and no scanner is allowed to check one online.

    python benchmarks/bench_redact.py [SEED]
"""

import importlib
import json
import os
import random
import re
import shutil
import string
import subprocess
import sys
import sysconfig
import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

from harness import Row
from haymow_guest import Message

GITLEAKS = "github.com/zricethezav/gitleaks/v8@v8.30.1"
# The rules were tuned on seed 1, and on source from Go, npm and gcloud. Two more changes followed
# from false alarms in the source that is measured here.
SEED, EACH, LINES = 2, 10, 1_000_000
# These rules describe a file or a command and no issuer's key.
NO_SHAPE = re.compile(r"generic-|curl-|kubernetes-|nuget-|pkcs12-|freemius-|hashicorp-tf-password")
NAME_IN_RULE = re.compile(r".*\{0,5\}(?=\()")
END_IN_RULE = r"""(?:[\x60'"\s;]|\\[nr]|$)"""
SYNTAX = [
    *("{upper}={value}", 'export {upper}="{value}"', "{lower}: {value}", '{lower} = "{value}"'),
    *('{{"{camel}": "{value}"}}', 'os.environ["{upper}"] = "{value}"', "ENV {upper} {value}"),
    *('{upper}: str = "{value}"', "const {camel}: string = '{value}';", '{camel} := "{value}"'),
    *('os.getenv("{upper}", "{value}")', 'process.env.{upper} || "{value}"'),
    *("- name: {upper}\n  value: {value}", '<add key="{camel}" value="{value}" />'),
    *("<{camel}>{value}</{camel}>", "deploy --{dashed} {value} -v", "'{lower}' => '{value}',"),
    *("https://barn.test/v1?{lower}={value}&n=1", 'curl -H "X-{dashed}: {value}" barn.test'),
    *("docker run -e {upper}={value} baler", '{lower}          = "{value}"'),
]
NAMES = ["api_key", "db_password", "auth_token", "client_secret", "encryption_key", "smtp_pass"]
ALPHABETS = [
    string.ascii_letters + string.digits,
    "0123456789abcdef",
    string.ascii_lowercase + "0123456789",
]

Sample = tuple[str, str]  # A text, and the value in it.


def new_filter():
    # REDACT names another copy of the filter's project, to measure that one.
    own = Path(__file__).parent.parent / "components/redact"
    if (project := os.environ.get("REDACT", str(own))) not in sys.path:
        sys.path.append(project)
    return importlib.import_module("redaction").Redact()


def shown(text: str) -> str:
    policy = new_filter()
    policy.push(Message.user(text))
    return policy.messages()[0].text


def is_hidden(text: str, value: str) -> bool:
    """A value counts as hidden only if no eight characters in a row are left of its last 2/3."""
    view, secret = shown(text), value[len(value) // 3 :]
    if "://" in value or "hooks." in value or "=" in value[:20]:  # Only a part of it is secret.
        return view != text
    return not any(secret[at : at + 8] in view for at in range(max(len(secret) - 7, 1)))


def go(*arguments: str, **env: str) -> bytes:
    return subprocess.check_output(["go", *arguments], env=os.environ | env)


def generated(pattern: str, chance: random.Random) -> str:
    from rstr.xeger import Xeger

    def length(found: re.Match[str]) -> str:
        low = int(found[1])
        return f"{{{chance.randint(low, min(int(found[2] or low + 20), low + 40))}}}"

    pattern = pattern.replace(END_IN_RULE, "").replace("[[:alnum:]]", "[A-Za-z0-9]")
    pattern = pattern.replace("(?i)", "").replace("(?-i:", "(?:").replace(r"[\s\S-]", "[A-Za-z0-9]")
    pattern = re.sub(
        r"\(\?:\^\|.*?\]\)|\(\?:(?:\$\|.*|\[[^(]*\|(?:\\z|\$|\$\|\\b))\)$", "", pattern
    )
    pattern = (
        re.sub(r"\{(\d+),(\d*)\}", length, pattern).replace("]+", "]{12}").replace("]*", "]{24}")
    )
    pattern = re.sub(
        r"(?<!\\)\.(?=slack|com|xox|contribsys)", r"\.", pattern.replace(r"\d+", r"\d{12}")
    )
    # rstr repeats nothing more than 100 times.
    pattern = re.sub(r"(\[[^\[\]]+\]|\\w)\{(\d{3,})\}", lambda it: it[1] * int(it[2]), pattern)
    return Xeger(chance).xeger(pattern)


def samples(seed: int) -> dict[str, list[tuple[str, Sample]]]:
    chance = random.Random(seed)
    source = Path(json.loads(go("mod", "download", "-json", GITLEAKS))["Dir"])
    rules = tomllib.loads((source / "config/gitleaks.toml").read_text())["rules"]
    shaped, named, everyday = [], [], []
    for rule in (it for it in rules if not NO_SHAPE.match(it["id"])):
        pattern = NAME_IN_RULE.sub("", rule["regex"]) if "{0,50}?" in rule["regex"] else None
        for _ in range(EACH):
            if pattern:
                value = generated(pattern.split(END_IN_RULE)[0].split(r"|\b(")[0], chance)
                name = rule["id"].split("-")[0].upper()
                named.append((rule["id"], (f"{name}_KEY={value}", value)))
            else:
                value = generated(rule["regex"], chance)
                shaped.append((rule["id"], (f"It printed {value} and stopped.", value)))
    for form in SYNTAX:
        for name in NAMES * 3:
            value = "".join(chance.choices(chance.choice(ALPHABETS), k=chance.randint(20, 48)))
            camel = re.sub("_(.)", lambda it: it[1].upper(), name)
            spellings = {"upper": name.upper(), "lower": name, "dashed": name.replace("_", "-")}
            everyday.append((form, (form.format(value=value, camel=camel, **spellings), value)))
    return {
        "Keys that have a shape, in a sentence": shaped,
        "Other issuers' keys, after `ISSUER_KEY=`": named,
        "Random values under a name, in everyday syntax": everyday,
    }


def peers(texts: list[str]) -> list[int]:
    """Return how many of the texts gitleaks reports anything in, and then detect-secrets."""
    with tempfile.TemporaryDirectory() as tools, tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts):
            Path(folder, f"{number}.txt").write_text(text + "\n")
        go("install", GITLEAKS, GOBIN=tools)
        command = [f"{tools}/gitleaks", "dir", "--exit-code=0", "-l", "error", "--no-banner"]
        report = subprocess.check_output([*command, "-f", "json", "-r", "-", "."], cwd=folder)
        first = {it["File"] for it in json.loads(report)}
        command = [
            sys.executable,
            "-m",
            "detect_secrets",
            "-c1",
            "scan",
            "--no-verify",
            "--all-files",
        ]
        results = json.loads(subprocess.check_output(command, cwd=folder))["results"]
    return [len(first), len(results)]


def ordinary_source() -> Iterator[str]:
    """A million lines of Python's standard library and the installed packages, without tests."""
    lines = 0
    for root in map(sysconfig.get_path, ("stdlib", "purelib")):
        for path in sorted(Path(root).rglob("*.py")):
            inner = path.relative_to(root).as_posix()
            if lines < LINES and "test" not in inner and "-packages" not in inner:
                text = path.read_text(errors="replace")
                lines += text.count("\n")
                yield text


def changed_lines(text: str) -> list[str]:
    view = shown(text)
    kept = set(text.splitlines()) if view != text else None
    return [line for line in view.splitlines() if line not in kept] if kept else []


def measure() -> list[Row]:
    messages = [Message.user(text[:2000]) for text in ordinary_source() if len(text) > 2000]
    policy, began = new_filter(), time.process_time()
    for message in messages:
        policy.push(message)
    seconds = (time.process_time() - began) / len(messages)
    return [Row("redact: 2,000 characters of source, outside the sandbox", seconds)]


def describe(seed: int = SEED) -> str:
    if not shutil.which("go"):
        return "The comparison with gitleaks was left out, because Go is not installed."
    lines = ["| | `redact` | gitleaks | detect-secrets |", "| --- | --- | --- | --- |"]
    for title, labelled in samples(seed).items():
        cases = [sample for _, sample in labelled]
        counts = [sum(is_hidden(*case) for case in cases)]
        counts += peers([text for text, _ in cases])
        shares = " | ".join(f"{count / len(cases):.1%}" for count in counts)
        lines.append(f"| {title} ({len(cases):,}) | {shares} |")
    source = list(ordinary_source())
    changed = [line for text in source for line in changed_lines(text)]
    secrets, total = sum("[secret-" in it for it in changed), sum(it.count("\n") for it in source)
    others = len(changed) - secrets
    summary = f"In {total:,} lines of source, {secrets} had a secret and {others} another kind."
    return "\n".join([*lines, "", summary])


if __name__ == "__main__":
    print(describe(*map(int, sys.argv[1:])))
