"""Secrets that a name such as `DB_PASS` or `apiKey` gives away.

The search starts at each word that can end such a name. It reads on to a value, and then judges
the two together, since `password = x` is code and `PASSWORD=x` is not.
"""

import re

from redaction.lines import password_on_line
from redaction.passphrases import is_passphrase, is_plain_word, rest_of_line
from redaction.randomness import looks_random
from redaction.stand_ins import is_path, is_reference, is_stand_in, is_variable

# This reads from such a word to the start of its value, in the text in lower case: the rest of the
# name, its closing quote, a link such as `=`, and then an opening quote or a bare value.
_AFTER_NAME = r"""
    (?P<suffix> (?:[_.-]?[0-9]{1,3}+)? (?:[_-][a-z0-9]{1,12}+){0,3}+ | [a-z0-9]{2,24}+ )
    (?: (?: (?:\\{0,3}["'`*]){1,3}+ ) \]? )?
    (?: (?: :[ ]?[a-z&][\w.\[\]<>|&' ]{0,40}? | [ ]string | \[\] )[ ]=[ ]  # after a type
      | (?P<below> :(?:[ ][|>][+-]?)?\r?\n[ \t]{1,60}+ )
      | [ \t]{0,60}+ (?P<sign> => | [:?]?=(?!=) | :-(?=\w) | :(?!:) ) \*{0,2}+ [ \t]{0,60}+
      | ,?\s{1,40}+ \\?["']?value\\?["']? [ ]{0,9}[:=][ ]{0,9}+             # a name and a value
      | (?P<tag> > )
      | (?P<loose> ,[ ]? | \)?[ ](?:or|\|\||\?\?)[ ] | (?=\() | [ ]is:?[ ] | [ \t|]{1,40}+ )
    )
    (?: (?:basic|token|bearer)[ ]++ )?
    (?: (?P<wrapper> (?:new[ ])?[\w.:\[\]]{0,30}+\(\s{0,40}+ | \[\s{0,40}+ )??
        [bu@]? (?:""(?=")|''(?='))? (?P<quote> \\{0,3}+["'`] )
        (?: (?:basic|token|bearer)[ ]++ )? (?=[^\n]{6})
      | (?: (?=[^\s"'`]{6}) | (?: (?<=\w=) | (?<=\w:[ ]) ) (?=[^\s"'`]{1,5}+[ ]\S) )
        (?! [a-z_.]++ (?:[(\[]|[,;)]\s) )
    )
"""
_NAMES = {
    word: re.compile(f"{word}(?P<ending>{ending}){_AFTER_NAME}", re.VERBOSE)
    for word, ending in {
        "key": "s?",
        "token": "",
        "secret": "",
        "pass": "(?:word|wd|phrase|code)?",
        "pwd": "",
        "_pw": "",
        "psk": "",
        "salt": "",
        "auth": "(?:orization)?",
        "bearer": "",
        "credential": "s?",
    }.items()
}
# This one is matched against the reversed text before the word.
_NAME_START = re.compile(r"[\w-]*+", re.ASCII)
_LAST_WORD = re.compile(r"([A-Z]?[a-z]+|[A-Z]+)[0-9_-]*\Z")

# With one of these words before it, a token or a key opens nothing: it is a cursor, or is public.
_HARMLESS = """
    page paging pagination next prev previous forward backward continuation continue cursor sync
    delta resume skip scroll marker start starting end after before change idempotency idempotence
    request dedup deduplication correlation cancel cancellation progress lock concurrency
    public pub publishable cache gpg
"""
# With one of these, a key in code or data is an id. In the environment it may still be a secret.
_IDS = """
    site host verify verifying sort partition range hash row foreign unique index lookup object file
    item record entity resource issue project group routing shard evaluated map meta node parent
    translation message event first last mon hot
"""
_HARMLESS_WORDS, _ID_WORDS = frozenset(_HARMLESS.split()), frozenset(_IDS.split())
_OTHER_PASSES = ("by", "com", "first", "second", "last", "next", "render")
_BEFORE_KEY = re.compile(
    r"(?:[?&]|(?:api|secret|private|access|account|licen[sc]e|encryption|signing) )\Z",
    re.IGNORECASE,
)
# With one of these after it, a name is of something about a secret.
_ABOUT_SECRET = re.compile(
    r"[_.-](?:ids?|name|file|path|dir|ur[il]|arn|type|hash|sha\d*|digest|checksum|fingerprint|ref"
    r"|version|address|prefix|header|field|env|var|length|len|size|regex|re|pattern|chars|format"
    r"|label|prompt|user|username|host|domain|endpoint|method|mode|policy|sock|pub|public)\b"
)
# With one of these, a value such as `argon2id` or `sha256` names a method.
_ABOUT_METHOD = re.compile("hash|algo|scheme|encod|crypt|cipher|kdf|backend|provider")
# Any name may end in one of these. One in capitals, or a sure one, may end in any other word.
_VARIANT = re.compile(
    r"(?:[_.-]?(?:v?[0-9]++|base64|base|value|string|data|hex|b64|production|prod|development"
    r"|dev|testing|test|live|old|new|staging|stage|stg|qa|uat|sandbox|local|primary|secondary"
    r"|backup))*+"
)
_SURE_NAME = re.compile(
    r"(?:password|secret|(?:api|secret|access|private)[_-]?key|(?:api|access|auth)[_-]?token)\Z",
    re.IGNORECASE,
)
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")

_QUOTED = {quote: re.compile(rf"(?:[^\n\\{quote}]|\\.){{6,}}+(?={quote}|\Z)") for quote in "\"'`"}
_IN_ESCAPED_QUOTES = re.compile(r"""(?:[^\n\\"]|\\++(?!["'])){6,}+(?=\\|\Z)""")
# A value without quotes ends at a space, a closing quote or tag, or Chinese or Japanese text.
_BARE_UNTIL = r"""(?: [^\s"'`\\&;,<\x7f-\U0010ffff]++ | [^\W\u2e80-\U0010ffff] | <(?!/|br)
    | ["'`](?=[A-Za-z0-9]) | \\(?![\\nrt"']|\s) | [&;,](?!["'\s]|&\s|\Z%s) )++"""
_BARE = re.compile(_BARE_UNTIL % "", re.VERBOSE)
# In a query or a connection string, it also ends at the next `name=`.
_BARE_IN_LIST = re.compile(_BARE_UNTIL % r"|[A-Za-z_][\w .-]{0,24}=|amp;", re.VERBOSE)
_NEXT_IN_ARRAY = re.compile(r"""["'],\s*+["']([\w+/=.-]{14,}+)(?=["'])""")
# A value is judged by its start alone, so that time stays linear where names follow names.
_JUDGED = 256
_SHORTEST_PASSWORD, _SHORTEST_KEY = 6, 14
_TOKEN = re.compile(r"[\w+/=.~%:-]*+", re.ASCII)
_LONG_STRETCH = re.compile("[A-Za-z0-9]{20,}")
_PATTERN = re.compile(r"a-z|A-Z|0-9|\\[wdsx]|\(\?")
_EXPRESSION = re.compile(r"[&*!@(\[{-]*+[A-Za-z_$][\w$]*+(?:\??\.[A-Za-z_]|[(\[<{]|->|::)")
_LETTER, _DIGIT_OR_SYMBOL = re.compile("[A-Za-z]"), re.compile(r"[0-9!#$&*+?@^~]")
_IN_SENTENCE = re.compile(r"\b(?:my|our|your|the) (?:\w+ )?\Z", re.IGNORECASE)
_SIZED_TYPE = re.compile(r"(?:bytes|u?int|string)[0-9]+", re.IGNORECASE)
_LINE_END = re.compile(r"[ \t]*(?:[\r\n#;]|\Z)")
# A line of a file may come after an indent, a line number, or the mark of a list or a diff.
_LINE_START = re.compile(
    r"(?:^|\\n)(?:[\w./-]++:)*+[ \t]*+(?:[0-9]++[\t|→])?[ \t#+-]*+(?:export )?\Z", re.MULTILINE
)
# A name comes after another entry of a query, or of a connection string.
_IN_LIST = re.compile(r"[?&;]\Z|\b(?:host|port|user|dbname)=\S++[ ]\Z")
# Code indents a keyword argument on a line of its own, and a .properties file does not.
_PROPERTY_START = re.compile(r"(?:^|\\n)(?:[ ]*+[0-9]++[\t|→])?(?:[\w-]++\.)*+\Z", re.MULTILINE)
_BEFORE_ARGUMENT = re.compile(r"[\w\])]\((?:(?:[^()]|\([^()]*+\))*,\s)?\s*+\Z|,\r?\n[ \t]++\Z")
_ARGUMENT = re.compile(r"[\w.]++(?=[(\[]|[,)](?![\w!#$%&*@])|\s++(?:\)|(?:or|if)\s))")
_TYPE = re.compile(r"(?:[A-Z][A-Za-z0-9]*)(?:Str|String|Bytes|Type|Key|Hash|Password|Secret)")


def find_named(text: str) -> list[tuple[int, int]]:
    # Some other letters grow in lower case, which would move every position after them.
    lower = (text if text.isascii() else text.encode("ascii", "replace").decode()).lower()
    spans = []
    for word in _NAMES:
        if word not in lower:
            continue
        at, match = lower.find(word), _NAMES[word].match
        while at >= 0:
            spans += password_on_line(text, at)
            found = match(lower, at)
            if found and (secret := _Assignment(text, word, found).secret()):
                spans.append((found.end(), found.end() + len(secret)))
                while found["wrapper"] and (item := _NEXT_IN_ARRAY.match(text, spans[-1][1])):
                    if not looks_random(item[1]):
                        break
                    spans.append(item.span(1))
                at = spans[-1][1] - 1
            at = lower.find(word, at + 1)
    return spans


class _Assignment:
    """A name that holds one of the words, and what stands between it and a value."""

    def __init__(self, text: str, word: str, found: re.Match[str]) -> None:
        self.text, self.word, self.found = text, word, found
        self.before = text[max(found.start() - 160, 0) : found.start()]
        self.opening = _NAME_START.match(self.before[::-1])[0][::-1]
        self.name = self.opening + text[found.start() : found.end("suffix")]
        self.before_name = self.before.removesuffix(self.opening)
        self.is_in_list = bool(_IN_LIST.search(self.before_name[-80:]))
        self.quote = found["quote"] or ""
        self.is_password = word in ("pass", "pwd", "_pw", "psk")
        # `NAME=value` is of a shell or a .env file, where the value is never a variable's name.
        link = text[found.end("suffix") : found.end()]
        signs = ("=", " ") if self.before_name.endswith(("ENV ", "setenv ")) else ("=",)
        self.is_setting = link.removesuffix(self.quote) in signs and self.name.isupper()

    def secret(self) -> str | None:
        if not self._names_a_secret():
            return None
        value = self._value(_JUDGED)
        if not value or is_reference(value) or self._passes_a_variable():
            return None
        if not self._is_generated(value):
            if phrase := self._bare_phrase():
                return phrase
            if not self._is_chosen(value):
                return None
        return self._value(len(self.text)) or value

    def _passes_a_variable(self) -> bool:
        """Return whether this is a keyword argument, as in `connect(PASSWORD=db_password)`."""
        if self.quote or not self.is_setting:
            return False
        found = _ARGUMENT.match(self.text, self.found.end(), self.found.end() + _JUDGED)
        if not found or not is_variable(found[0]) or self._is_generated(found[0]):
            return False
        return bool(_BEFORE_ARGUMENT.search(self.before_name))

    def _bare_phrase(self) -> str | None:
        """Return a password with spaces or symbols that fills the rest of a .env or YAML line."""
        is_in_yaml = self.is_password and self.found["sign"] == ":"
        if self.quote or not (is_in_yaml or self._takes_any_value()):
            return None
        if not _LINE_START.search(self.before_name):
            return None
        phrase = rest_of_line(self.text, self.found.end())
        if not phrase or is_stand_in(phrase) or is_path(phrase.split()[0]):
            return None
        if is_in_yaml and " " not in phrase:
            return phrase if _DIGIT_OR_SYMBOL.search(phrase) else None
        if is_in_yaml:  # A docstring describes a parameter in the same form.
            return phrase if is_passphrase(phrase, is_quoted=False) else None
        return phrase if _VARIANT.fullmatch(self.found["suffix"]) else None

    def _takes_any_value(self) -> bool:
        stem = self.name.removesuffix(self.found["suffix"].upper())
        is_secret = stem.endswith(("SECRET", "SECRET_KEY"))
        is_secret = is_secret and bool(_VARIANT.fullmatch(self.found["suffix"]))
        return self.is_setting and (self.is_password or is_secret)

    def _has_fitting_suffix(self) -> bool:
        suffix = self.found["suffix"]
        if _VARIANT.fullmatch(suffix):
            return True
        stem = self.name[: -len(suffix)]
        words = _HUMP.sub("-", self.name[-len(suffix) - 1 :])[1:].lower().replace("_", "-")
        if words[0].isalpha() or _ABOUT_SECRET.search(words):  # As in `keyword` or `keyId`.
            return False
        return self.name.isupper() or bool(_SURE_NAME.search(stem))

    def _names_a_secret(self) -> bool:
        found = self.found
        if not self._has_fitting_suffix():
            return False
        last_word = _LAST_WORD.search(self.opening[-24:])
        qualifier = last_word[1].lower() if last_word else ""
        if self.word == "token":
            return qualifier not in _HARMLESS_WORDS and not self.before.endswith("page ")
        if self.word == "pass" and not found["ending"]:  # Alone, it is mostly a test's result.
            is_assigned = found["loose"] is None and (self.quote or found["sign"] == "=")
            return qualifier not in _OTHER_PASSES if qualifier else bool(is_assigned)
        if self.word == "key" and qualifier:
            is_id = qualifier in _ID_WORDS and not self.name.isupper()
            return not is_id and qualifier not in _HARMLESS_WORDS
        if self.word == "key":  # Alone, it mostly names an entry of a map.
            is_constant = self.quote and found[0].startswith(("key = ", "key := "))
            return bool(self.is_setting or is_constant or _BEFORE_KEY.search(self.before[-12:]))
        # In a shell, these two hold folders.
        return not (self.name in ("PWD", "OLDPWD") and self.text.startswith("/", found.end()))

    def _value(self, longest: int) -> str:
        if self.quote:
            pattern = _QUOTED.get(self.quote, _IN_ESCAPED_QUOTES)
        else:
            is_alone = self.is_setting or self.name[0] == "-" or self.found["sign"] != "="
            pattern = _BARE if is_alone and not self.is_in_list else _BARE_IN_LIST
        if not (found := pattern.match(self.text, self.found.end(), self.found.end() + longest)):
            return ""
        if self.quote:
            return found[0]
        # After a key, a full stop or a bracket is the sentence's. A password may well end in one.
        value = found[0].rstrip(".,:)]}>*|")
        is_key = len(value) >= _SHORTEST_KEY and _TOKEN.fullmatch(value)
        if is_key or not self.is_setting:
            return value
        line = self.before_name.rpartition("\n")[2]
        if line.count("(") > line.count(")") and found[0].count(")") > found[0].count("("):
            return re.sub(r"(?<!\))\)++[.,:;]?\Z", "", found[0])  # They close what came before.
        return found[0]

    def _is_generated(self, value: str) -> bool:
        if len(value) < _SHORTEST_KEY:
            return False
        head = _TOKEN.match(value)[0]
        if len(head) >= _SHORTEST_KEY and looks_random(head):
            return True
        if (stretch := _LONG_STRETCH.search(head)) and looks_random(stretch[0]):
            return True  # As in `baler-production-` and then a key.
        if head == value or _PATTERN.search(value) or (" " in value and not self.is_setting):
            return False
        if self.is_setting:
            return looks_random(value)
        # Few keys have symbols near their start, and much code does.
        may_have_symbols = self.is_password or "secret" in self.name.lower()
        return may_have_symbols and self._is_literal(value) and looks_random(value)

    def _is_chosen(self, value: str) -> bool:
        """Return whether the value could be a password that a person chose."""
        if len(value) < _SHORTEST_PASSWORD or is_stand_in(value) or is_path(value):
            return False
        if not _VARIANT.fullmatch(self.found["suffix"]):
            if not self.name.isupper():
                return False
            is_like_password = value[0].isalpha() and value[-1] in "0123456789!"
            is_method = _ABOUT_METHOD.search(self.found["suffix"])
            if value == value.lower() and (is_method or not is_like_password):
                return False  # As in PASSWORD_RESET=enabled or PASSWORD_TTL=3600000.
        if self._takes_any_value() or self._is_plain_word(value):
            return True
        is_odd = _DIGIT_OR_SYMBOL.search(value) and not _PATTERN.search(value)
        if not is_odd or value.count("/") > 1:
            return False
        if " " in value and not is_passphrase(value, is_quoted=True):
            return False
        if self.found["wrapper"] not in (None, "secretstr("):
            return False
        if self.is_setting:
            stem = self.name.removesuffix(self.found["suffix"].upper())
            is_key = stem.endswith(("API_KEY", "_TOKEN")) and not value.isdigit()
            return is_key and bool(_VARIANT.fullmatch(self.found["suffix"]))
        return self.is_password and self._is_literal(value)

    def _is_plain_word(self, value: str) -> bool:
        """Return whether this is a password such as `sunshine`, where no variable could stand."""
        found = self.found
        is_plain = is_plain_word(value) or (value.isalpha() and looks_random(value))
        if not (self.is_password and found["ending"] and is_plain) or found["wrapper"]:
            return False
        if found["tag"] or (found["sign"] and self.quote):
            return True
        # In nsswitch.conf, `passwd:` comes before the name of a source.
        if found["sign"] is None or " = " in found[0] or found[0].startswith("passwd:"):
            return False
        if self.is_in_list or self.name[0] == "-":
            return found["sign"] == "="
        start = _PROPERTY_START if found["sign"] == "=" else _LINE_START
        return bool(start.search(self.before_name) and _LINE_END.match(self.text, self._end(value)))

    def _is_literal(self, value: str) -> bool:
        """Return whether the value is data, as in YAML or a connection string, and not code."""
        if self.found["below"]:
            return False
        is_told = self.found[0].rstrip("\"'`").endswith((" is ", ": "))
        if is_told and _IN_SENTENCE.search(self.before[-24:]):
            return not _EXPRESSION.match(value) and bool(_LETTER.search(value))
        if self.found["loose"] is not None:
            is_last_argument = bool(self.quote) and self.text.startswith(")", self._end(value) + 1)
            is_default = is_last_argument and self.name.isupper()
            return self.name.startswith("--") or is_default
        if self.quote or self.found["tag"]:
            return True
        if _EXPRESSION.match(value):
            return False
        if self.is_in_list or self.name[0] == "-":
            return " " not in self.found[0]
        if not _LINE_END.match(self.text, self._end(value)):
            return False
        word = value.lstrip("$@&*!").rstrip("?!")
        if not word.isidentifier():
            return bool(_LETTER.search(value))
        # An .ini file has spaces around its sign as code does, but no indent.
        is_spaced = " = " in self.found[0] and not _PROPERTY_START.search(self.before_name)
        if _SIZED_TYPE.fullmatch(word):
            return False
        if not is_spaced and any(map(str.isdigit, word)) and not _TYPE.fullmatch(word):
            # Code seldom shouts a name before a colon, or mixes cases around an underscore.
            is_in_compose = self.name.isupper() and self.found["sign"] == ":" and not word.isupper()
            if is_in_compose or value.endswith("!") or ("_" in word and not is_variable(word)):
                return True
        if "_" in value:
            return False
        return looks_random(value) or (value[-1].isdigit() and not is_spaced)

    def _end(self, value: str) -> int:
        return self.found.end() + len(value)
