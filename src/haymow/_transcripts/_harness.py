"""Telling what a person wrote from what an agent's harness says in the user's role."""

import re

_CODEX_TAGS = (
    "environment_context|user_instructions|turn_aborted|skill|subagent_notification"
    "|user_shell_command|hook_prompt"
)
_CLAUDE_CODE_TAGS = (
    "system-reminder|task-notification|command-(?:name|message|args)|local-command-[a-z]+"
    "|bash-(?:input|stdout|stderr)|ide_[a-z_]+"
)
_PREAMBLE = re.compile(
    rf"""(?: \s*+ <({_CODEX_TAGS}|{_CLAUDE_CODE_TAGS}) (?:\s[^>]*+)? > .*? (?:</\1>|\Z) )*
    (?: \s*+ (?:\#\ AGENTS\.md\ instructions
        | Caveat:\ The\ messages\ below | \[Request\ interrupted) .* )?""",
    re.DOTALL | re.VERBOSE,
)


def without_preamble(text: str) -> str:
    """What is left of a user's text after the blocks that a harness puts first, if anything."""
    return _PREAMBLE.sub("", text, count=1).strip()
