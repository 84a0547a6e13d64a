"""`make mutants`: mutate each policy with mutmut, and run the agents' checks on every mutant.

A mutant that crashes or hangs has no view, and any test would find it, so it is not counted.
Nor is one that harmless.txt lists. Every other mutant is taken to make some view worse.
"""

import difflib
import multiprocessing
import os
import resource
import runpy
import signal
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

from mutmut.mutation.file_mutation import create_mutations

from haymow import conformance
from haymow.conformance import _search
from haymow.conformance._checks import agents
from haymow.conformance._checks.agents import claims
from haymow.conformance._checks.agents._rules import RULES
from haymow.conformance._conversations import _survey
from haymow.conformance._trial import CheckRun

HERE = Path(__file__).parent
HANG_SECONDS, MEMORY = 2, 2 << 30
# The rules for every view come first, since the conversations stop at the first that is broken.
CHECKS = sorted(
    (it.check for it in agents.PROCEDURES if it.check.id != "cache.reuse"),
    key=lambda check: (
        check.level != "MUST",
        check.id.split(".")[0] != "agent",
        check.id not in RULES,
    ),
)
VERDICTS = ("passed", "warned", "failed", "crashed")


def mutants(path):
    """Yield each mutant's source, by a name that says what changed."""
    source, seen = path.read_text(encoding="utf-8"), Counter()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("src").mkdir()  # mutmut's settings need a project around them.
        module, mutations, *_ = create_mutations(path.name, source)
    for mutation in mutations:
        if mutation.contained_by_top_level_function:
            code = module.deep_replace(mutation.original_node, mutation.mutated_node).code
            if code.lower() == source.lower():
                continue  # A string in another case behaves as its other mutant does.
            lines = list(difflib.ndiff(source.splitlines(), code.splitlines()))
            new, old = ([it[2:].strip() for it in lines if it[0] == sign] for sign in "+-")
            name = f"{path.stem}: {' '.join(new) or 'without ' + ' '.join(old)}"
            seen[name] += 1
            yield name + f" ({seen[name]})" * (seen[name] > 1), code


def hurry():
    """Shorter conversations and no shrinking can only make the suite miss more."""
    _survey._MOST_MESSAGES, _survey._MOST_SIZE, _survey._LEAST_MESSAGES = 900, 600_000, 300
    _search._SECONDS = -1
    advance, musts = _survey.Survey._advance, {it.id for it in CHECKS if it.level == "MUST"}

    def advance_until_failure(survey, *arguments):
        advance(survey, *arguments)
        if musts & survey.failures.keys():
            raise _survey._Settled

    _survey.Survey._advance = advance_until_failure
    check_deadline = CheckRun.check_deadline

    def before_each_call(run):
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        check_deadline(run)

    CheckRun.check_deadline = before_each_call
    claims._LONGEST_PLANTED = 60_000


def run_checks(path):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGVTALRM, lambda *_: os._exit(10 + VERDICTS.index("crashed")))
    hurry()
    names = runpy.run_path(path, run_name="__main__")
    suite = conformance.Suite(names["Policy"], sandbox=False, **names["CLAIMS"])
    for check in CHECKS:
        result = suite.perform(check)
        if result.outcome == "error":
            sys.exit(str(result))
        elif result.outcome == "failed":
            verdict = "warned" if check.level == "SHOULD" else "failed"
            sys.exit(10 + VERDICTS.index("crashed" if "Traceback" in result.stderr else verdict))
    sys.exit(10)


def judge(code):
    """Each runs in a process of its own, since without the sandbox nothing else stops a hang."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "policy.py")).write_text(code, encoding="utf-8")
        child = multiprocessing.get_context("fork").Process(target=run_checks, args=[str(path)])
        child.start()
        child.join()
    if child.exitcode == 1:
        sys.exit("The measurement itself failed.")
    return VERDICTS[child.exitcode - 10] if child.exitcode >= 10 else "crashed"


def main(chosen):
    conformance.run("window", sandbox=False, only="history.new")  # Imports what each child needs.
    lines = (HERE / "harmless.txt").read_text(encoding="utf-8").splitlines()
    harmless, total = {line for line in lines if not line.startswith("#")}, Counter()
    for path in sorted((HERE / "policies").glob("*.py")):
        if chosen and path.stem not in chosen:
            continue
        if (verdict := judge(path.read_text(encoding="utf-8"))) != "passed":
            sys.exit(f"{path.name} is sound, and yet it {verdict}.")
        counts = Counter()
        for name, code in mutants(path):
            counts[verdict := "harmless" if name in harmless else judge(code)] += 1
            if verdict == "passed":
                print(f"  missed  {name}", flush=True)
        print(f"{path.stem}: {dict(counts)}", flush=True)
        total += counts
    flagged = total["failed"] + total["warned"]
    worse = flagged + total["passed"]
    print(f"Flagged: {flagged} of {worse} ({flagged / worse:.0%}). In all: {dict(total)}")


if __name__ == "__main__":
    main(sys.argv[1:])
