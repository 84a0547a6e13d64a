"""The built-in `redact`: as plain Python, and then once in the sandbox."""

import base64
import importlib
import json
import pickle
import random
import re
import string
import time
from string import ascii_letters, digits

import pytest

import haymow
from haymow.formats import anthropic
from haymow_guest import (
    Blob,
    Context,
    Link,
    Message,
    Opaque,
    Reasoning,
    Redactor,
    Rejected,
    Resource,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
    reject,
)
from support.built import ROOT, built
from support.policies import numbered

ALL = "email,card,secret,phone,iban,ip"
ADA, VISA = "ada@example.com", "4111111111111111"
# Keys are put together here, so that no scanner takes this file for a leak.
NOISE = "x7Kq2Lm9Zp4Rt8Vw1Yb5Nc3Hd6Jf0GsAaB1cD2eF3gH4iJ5kL6"
GITHUB = "ghp_" + NOISE[:36]
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{NOISE}\n{NOISE}\n-----END RSA PRIVATE KEY-----"


@pytest.fixture
def new(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "components/redact")

    def new(**settings):
        for name in ("KINDS", "PATTERN"):
            monkeypatch.setenv(name, settings.get(name, ""))
        return importlib.import_module("redaction").Redact()

    return new


def shown(policy, *content):
    policy.push(Message.user(*content))
    return policy.messages()[-1]


def through(policy, *content):
    """What the model is shown, with its placeholders numbered."""
    return Message.from_json(numbered(shown(policy, *content).to_json()))


def encoded(text):
    return base64.b64encode(text.encode()).decode()


VALUES = {
    "email": [ADA, "o'brien+hay@mail.example.co.uk", "josé@münchen.example", "12345@163.com"],
    "card": [
        *(VISA, "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005"),
        *("2223003122003222", "6011111111111117", "3530111333300000", "30569309025904"),
    ],
    "secret": [
        *(GITHUB, PEM, "sk-" + NOISE[:48], f"sk-ant-api03-{NOISE}", f"sk-proj-{NOISE}_-a"),
        *("AKIA" + "IOSFODNN7EXAMPLE", "xoxb" + f"-1234567890-{NOISE[:24]}", "AIza" + NOISE[:35]),
        *("sk_live_" + NOISE[:24], "hf_" + "aBcD" * 9, f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}"),
    ],
    "phone": [
        "+44 20 7946 0958",
        "(415) 555-0132",
        "415-555-0132",
        "+14155550132",
        "020 7946 0958",
    ],
    "iban": ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "NO93 8601 1117 947"],
    "ip": ["203.0.113.7", "10.0.0.1", "2001:db8::8a2e:370:7334"],
}
SETTINGS = [
    "{}",
    "It is {}.",
    "({}),",
    "'{}'",
    "b'{}'",
    "to={}&x=1",
    "请联系{}谢谢",
    "a\n{}\nb",
    "|{}|",
]


@pytest.mark.parametrize(
    ("kind", "value"), [(kind, value) for kind in VALUES for value in VALUES[kind]]
)
def test_a_value_is_hidden_whole_and_alike_wherever_it_stands(new, kind, value):
    policy = new(KINDS=ALL)
    name = shown(policy, value).text
    assert numbered(name) == f"[{kind}-1]"
    for setting in SETTINGS:
        if "'" not in value or "'" not in setting:
            assert shown(policy, setting.format(value)).text == setting.format(name)


@pytest.mark.parametrize(
    "setting",
    [
        *("<password>{}</password>", "deploy --api-key {} -v", "SECRET_KEY_BASE={}"),
        *("**Token:** `{}`", "My API key is {}.", "Authorization: Bearer  {}", "secret:\t{}"),
    ],
)
def test_a_key_is_known_by_its_name_in_markup_commands_and_sentences(new, setting):
    assert through(new(), setting.format(NOISE)).text == setting.format("[secret-1]")


@pytest.mark.parametrize(
    "setting",
    [
        *("AZURE_OPENAI_KEY={}", "BALER_API_KEY_2={}", "API_KEY_OPENAI={}", "DB_PASS={}"),
        *("Uid=ada;Pwd={};Port=1", "Ocp-Apim-Subscription-Key: {}", "/v1?key={}&n=1"),
        *('os.environ["BALER_API_KEY"] = "{}"', 'os.getenv("BALER_KEY", "{}")', "${{API_KEY:-{}}}"),
        *('API_KEY: str = "{}"', 'var balerToken string = "{}"', 'const API_KEY: &str = "{}";'),
        *('api_key = SecretStr("{}")', 'api_key = (\n    "{}"\n)', 'key := []byte("{}")'),
        *('api_key                = "{}"', "api_key: >-\n  {}", 'client.setApiKey("{}")'),
        *("- name: DB_PASSWORD\n  value: {}", '{{"name": "BALER_TOKEN", "value": "{}"}}'),
        *("api_key_staging: {}", 'apiKeyProd = "{}"', "stripe_key_secondary={}"),
        *("api_key_billing: {}", "API_KEY_BACKEND={}", 'accessTokenForBilling = "{}"'),
        *('<add key="ApiKey" value="{}" />', "machine a login b password {}", "It is API_KEY={}."),
        *(
            "Cookie: theme=dark; sid={}; a=b",
            '{{"Authorization": "Basic {}"}}',
            r'{{"out": "A=1\nDB_PASS=\"{}\"\nB=2"}}',
        ),
    ],
)
def test_a_key_is_known_by_its_name_in_code_and_settings(new, setting):
    chance = random.Random(setting)
    for alphabet in (ascii_letters + digits, "0123456789abcdef"):
        value = "".join(chance.choices(alphabet, k=32))
        assert through(new(), setting.format(value)).text == setting.format("[secret-1]")


@pytest.mark.parametrize(
    ("setting", "password"),
    [
        *(("DB_PASSWORD={}\nA=1", it) for it in ("hunter2", "greatesthorse", "a&b=c;d$(e#f)")),
        *(("DB_PASSWORD={}", it) for it in (NOISE * 200, "Süßheu123", f"{NOISE[:20]}%20{NOISE}")),
        ('DB_PASSWORD="{}"', "correct horse battery"),
        *(("A=1\nDB_PASSWORD={}\nB=2", it) for it in ("correct horse battery", "my dog has fleas")),
        *((it, "correct horse battery") for it in ("DB_PASS={} # old", ".env:3:JWT_SECRET={}")),
        (r'out = "A=1\nDB_PASS={}"', "correct horse battery"),
        ("DB_PASS={}", "correct horse " * 30 + "battery"),
        *(("PGPASSWORD={} " + it, "hunter23") for it in ("psql hay", "baler -v", "A=1 baler")),
        *(("DB_PASSWORD={}", it) for it in ("/Xk9fj2Lq", "/Xk9/fj2Lq", "/hunter23", "hunter2)")),
        *((f"DB_PASSWORD_{it}={{}}", "hunter23") for it in ("STAGING", "BILLING")),
        *((it, "hunter23") for it in ("Settings(PASSWORD={})", "(with DB_PASS={}).")),
        *(("  DB_PASSWORD: {}\n", it) for it in ("my_s3cret_pw1", "Passw0rd")),
        *(
            (setting, password)
            for setting in ("MYSQL_ROOT_PASSWORD: {}", "password: {}", '{{"password": "{}"}}')
            for password in ("Summer2024!", "S3cret_pw1", "p@ss w0rd!")
        ),
        ('SECRET_KEY = "{}"', f"x7$({NOISE}"),
        ("BALER_API_KEY={}", f"{NOISE[:20]}:{NOISE[20:]}"),
        *(("postgres://ada:{}@db.barn.test/hay", it) for it in ("ab/cd9", "p@ss/w0rd", "a?b#c1")),
        *(
            (setting, "Bale5!high")
            for setting in (
                *("password: {}", '{{"password": "{}"}}', "Id=sa;Password={};Encrypt=true"),
                *("mysql -uada -p{} hay", "curl -u ada:{} barn.test", "run --password {} -v"),
                *("My password is {}, thanks", "define('DB_PASSWORD', '{}');"),
            )
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_password_is_hidden_whole_whatever_it_holds(new, setting, password):
    assert through(new(), setting.format(password)).text == setting.format("[secret-1]")


@pytest.mark.parametrize(
    "prefix", ["glft-", "pscale_pw_", "dp.pt.", "sntrys_", "PMAK-", "ab17Q~", "123456789:AA"]
)
def test_a_key_is_known_by_its_issuers_mark(new, prefix):
    assert through(new(), f"See {prefix}{NOISE[:33]}, then").text == "See [secret-1], then"


def test_each_key_in_an_array_is_hidden(new):
    text = f'API_KEYS = ["{NOISE[:25]}", "{NOISE[25:]}"]'
    assert through(new(), text).text == 'API_KEYS = ["[secret-1]", "[secret-2]"]'


@pytest.mark.parametrize("password", ["sunshine", "S3cret_pw!", "pa55😀密码word9"])
@pytest.mark.parametrize(
    "line",
    [
        *("DB_PW={}", "  POSTGRES_PASSWORD: {}", '"password": "{}",', "requirepass {}"),
        *("redis-cli -h db -a {} ping", "sshpass -p '{}' ssh db", "docker login -u ada -p {} hub"),
        *("CREATE USER app WITH PASSWORD '{}';", "create user 'a'@'%' identified by '{}';"),
        *("openssl rsa -passin pass:{} -in k", 'get(url, auth=("ada", "{}"))'),
        *("db.internal:5432:hay:app:{}", 'echo "*:*:*:app:{}" > ~/.pgpass'),
        *("machine hub login ada password {}", "machine hub\n  login ada\n  password {}\n"),
    ],
)
def test_any_password_is_hidden_where_only_a_password_can_stand(new, line, password):
    assert through(new(), line.format(password)).text == line.format("[secret-1]")


@pytest.mark.parametrize(
    "line",
    [
        *("ENV DB_PASSWORD «sunshine»", "spring.datasource.password=«sunshine»"),
        *("host=db password=«sunshine» port=1", "--password=«Abcd12&efg=Zz9q»"),
        *("password = «hunter22»", "密码是«Hay2024!»。", f"AUTH_SALT=«{NOISE}»"),
        *("    password=sunshine", "password: boolean", '"password": "Passwort"', "passwd: compat"),
        *("redis-cli -a $REDIS_PASS", "docker run -p 8080:80 hub", "mongosh -p --quiet"),
        *("daemon:*:19000:0:99999:7:::", "cpe:2.3:a:*:*:linux:kernel:*", "db:5432:*:app:$PGPASS"),
        "The machine needs login and password fields",
        "     2\tlocalhost:6432:*:ada:«a\\:b\\\\c»",
    ],
)
def test_a_password_is_told_from_code_by_its_place(new, line):
    assert through(new(), re.sub("[«»]", "", line)).text == re.sub("«.*»", "[secret-1]", line)


@pytest.mark.parametrize(
    "line", ["DB_PASSWORD={}", "  POSTGRES_PASSWORD: {} # old", "password = {}", "7: APP_SECRET={}"]
)
@pytest.mark.parametrize("symbol", string.punctuation)
def test_a_password_that_fills_its_line_may_hold_any_symbol(new, line, symbol):
    text = f"A=1\n{line}\nB=2"
    for password in f"Xk9{symbol}mQ2vL7z", f"Xk9mQ2vL7z{symbol}":
        assert through(new(), text.format(password)).text == text.format("[secret-1]")


@pytest.mark.parametrize(
    "value", ["cfg.k8s.pw,", "Optional[str]", '[]byte("x"),', "z.string().min(8),", "str|None"]
)
def test_code_that_fills_a_passwords_line_is_left(new, value):
    assert through(new(), f"  password: {value}").text == f"  password: {value}"


@pytest.mark.parametrize("others", [0, 200])
@pytest.mark.parametrize("password", [NOISE[:24], "Bale5high"])
def test_a_password_stays_hidden_without_its_name_however_many_are_known(new, others, password):
    policy = new()
    shown(policy, "\n".join(f"DB_PASS=other{number}" for number in range(others)) + "\n")
    name = shown(policy, f"DB_PASS={password}").text.removeprefix("DB_PASS=")
    for setting in ("baler -p{} hay", "ada:{}@tcp(barn:3306)/hay", "密码{}"):
        assert shown(policy, setting.format(password)).text == setting.format(name)


def test_a_password_that_json_escapes_is_known_by_its_key(new):
    def call(password):
        return ToolCall(name="f", arguments=json.dumps({"password": password}))

    assert through(new(), call('a"b\\c5é!x')).calls[0].args == {"password": "[secret-1]"}


def test_a_pattern_that_matches_nothing_but_the_empty_text_hides_no_number(new):
    call = ToolCall(name="f", arguments={"n": 7})
    assert shown(new(PATTERN="x*"), call) == Message.user(call)


def test_a_finder_that_points_outside_its_text_is_told_so():
    class Careless(Redactor):
        def find(self, text):
            return [(text.find("Ada"), 2, "name")]

    with pytest.raises(ValueError, match="gave -1 to 2 for a text of 3 characters"):
        Careless().push(Message.user("Bob"))


def test_a_card_with_ideographic_spaces_is_hidden(new):
    assert through(new(), "\u3000".join(["4111", *["1111"] * 3])).text == "[card-1]"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("?q=to%3Aada%40example.com%2C", "?q=to%3A[email-1]%2C"),
        ("?next=ada%2540example.com", "?next=[email-1]"),
        ("ada&#64;example.com ADA@Example.COM", "[email-1] [email-2]"),
        (r"'Hi\nada\u0040example.com'", r"'Hi\n[email-1]'"),
        ("ada\uff20exam\u200bple.com", "[email-1]"),
        (f"{ADA}.json", "[email-1].json"),
        (f"\x1b[32m{GITHUB}\x1b[0m", "\x1b[32m[secret-1]\x1b[0m"),
        (f"{VISA} 4111-1111-1111-1111 4111%201111%201111%201111", "[card-1] [card-2] [card-3]"),
        ("4111\xa01111\xa01111\xa01111 12/27", "[card-1] 12/27"),
        ("no 1234 4111 1111 1111 1111 123", "no 1234 [card-1] 123"),
        ("4111 1111 1111 1111 5555 5555 5555 4444", "[card-1] [card-2]"),
        (f"7,{VISA}.0,x", "7,[card-1],x"),
        ("LIKE '%4012888888881881%'", "LIKE '%[card-1]%'"),
        (f'{{"a": {VISA}, "b": "\\", {VISA}, "}}', '{"a": "[card-1]", "b": "\\", [card-2], "}'),
        ("postgres://app:hunter2@db.example.com/a", "postgres://app:[secret-1]@db.example.com/a"),
        (f"aws_secret_access_key = {NOISE[:40]}", "aws_secret_access_key = [secret-1]"),
        (f"Authorization: Bearer {NOISE}==", "Authorization: Bearer [secret-1]"),
        (f"TOKEN={GITHUB} {GITHUB}", "TOKEN=[secret-1] [secret-1]"),
        (PEM[:90] + "… cut off", "[secret-1]… cut off"),
    ],
)
def test_a_value_is_found_however_it_is_spelled(new, before, after):
    assert through(new(), before).text == after


@pytest.mark.parametrize(
    "text",
    [
        "order 4111111111111112, 112-4111111-1111111 and 1234567812345670",
        "at 1735689600000, 1735689600000004, 20250101120000 and 2025-01-01 12:00:00 +0100",
        f"commit a{VISA}f00d5e1f0c9b8a7d6e5f4c3 and 0.{VISA} and {VISA}.25",
        "id 0c5d2a10-4111-1111-1111-111111111111",
        "1000 1001 1002 4111 1111 1111 1111 1003",
        "4111 1111 1111 1111 1001 1002 1003",
        "react@18.2.0 @types/node@20.1.0-beta.rc actions/checkout@v4.1.x pkg@latest",
        "git@github.com:a/b.git logo@2x.png getty@tty1.service root@localhost",
        "+@pytest.mark.slow\\n@pytest.fixture",
        "sk-learn-is-a-library-for-python task-1234567890abcdefghijklmn",
        "hf_hub_download_with_retry_and_cache_2",
        "api_key = settings.OPENAI_API_KEY; token = base64.urlsafe_b64encode(x)",
        "private_key: /etc/ssl2/host1/key2024.pem",
        f'"nextPageToken": "{NOISE}", postgres://app:${{PASSWORD}}@db.example.com',
        'if key.startswith("-----BEGIN PRIVATE' + ' KEY-----"): pass',
        "version 1.2.3.4, v1.2.3.4, 1.2.3.4.5, 127.0.0.1, 999.1.1.1, x[1::2], 12:30:45",
        "DE88 3704 0044 0532 0130 00, 01.02.2025 10, +2025-01-15, 1.0.0+20130313144700",
        "[email-1] [card-2]",
        "def sign(private_key: Ed25519PrivateKey):\nprivate_key = x25519_private_key",
        "token = base64UrlEncodedSha256Value\npassword = pbkdf2_sha256_hash_v2",
        "q@k.transpose(-2, -1) x@self.weight att@v.to(x)",
        "this@Baler.finish() a.py-12-@pytest.mark.slow",
        *(f'{{"{name}": "{NOISE}"}}' for name in ("nextSyncToken", "PaginationToken", "objectKey")),
        f"idempotency_token={NOISE} PUBLIC_KEY={NOISE} API_KEY_ID={NOISE} Next page token: {NOISE}",
        "PASSWORD=${DB_PW}\nPASSWORD=$(cat pw)\nAPI_KEY=your-api-key-here\nPWD=/srv/app2",
        "PASSWORD_HASHER=argon2id\nMAX_TOKENS=100000\n--- PASS: TestBale123",
        'password = self.password2\npassword: bytes32\n"password": "Enter your password"',
        'price_key = "cache_1h_mtok_5m"\nf"machine a login b password {entry[2]}"',
        *("connect(PASSWORD=db_password)", "connect(f(1), PASSWORD=self.pw2, PORT=1)"),
        *("connect(\n    A=1,\n    PASSWORD=DB_PW_2,\n)", "connect(\n    PASSWORD=secret_2\n)"),
        "password: String!\nPASSWORD: Base64Str\npassword=db_password2\npassword: str | None",
        '{"password": "At least 8 characters!"}\npassword: A base64 value for logging in',
        "DB_PASSWORD=/secrets/db1\nDB_PASSWORD=your password here\nPASSWORD_ALGORITHM=sha256",
        f'apiKeyId = "{NOISE}"\nsecret_name: {NOISE}\nkeyword = "{NOISE}"\nKEYWORD={NOISE}',
        "http://localhost:3000/@vite/client postgres://user:password@localhost/db",
    ],
)
def test_what_only_looks_like_a_secret_survives(new, text):
    assert through(new(KINDS=ALL), text).text == text


@pytest.mark.parametrize("value", [ADA, VISA, GITHUB])
@pytest.mark.parametrize(
    "place",
    [
        lambda it: Reasoning(text=it),
        lambda it: Link(uri=f"https://a.example/?v={it}", name=it),
        lambda it: Link(uri=f"data:text/plain;charset=utf-8;base64,{encoded(it)}"),
        lambda it: Blob(data=it.encode(), mime_type="text/csv"),
        lambda it: Blob(data=it.encode()),
        lambda it: Blob(data=it.encode("utf-16"), mime_type="text/plain"),
        lambda it: Blob(data=f"é {it}".encode("latin-1"), mime_type="text/plain"),
        lambda it: Resource(data=json.dumps([it]).encode(), mime_type="application/json"),
        lambda it: ToolCall(name="f", arguments={it: [it]}),
        lambda it: ToolResult(structured={it: {"id": it}}),
        lambda it: Tools(tools=[Tool(name="f", description=it)]),
        lambda it: Tools(tools=[Tool(name="f", input_schema={"properties": {it: {"x-a": it}}})]),
        lambda it: Opaque(extra={"x": {"results": [{"title": it}], "input": {it: 1}}}),
        lambda it: Opaque(extra={"x": {"source": {"type": "base64", "data": encoded(it)}}}),
        lambda it: Opaque(extra={"x": {"file_data": f"data:text/plain;base64,{encoded(it)}"}}),
    ],
)
def test_every_place_that_a_model_can_read_is_reached(new, place, value):
    policy = new()
    name = shown(policy, value).text
    assert name != value
    assert shown(policy, place(value)) == Message.user(place(name))


def test_a_json_number_becomes_a_string_and_other_numbers_stay(new):
    def parts(card):
        data = {"card": card, "total": 12.5, "at": 1735689600000}
        return [
            ToolCall(name="pay", arguments=data),
            ToolResult(content=json.dumps(data), structured=data),
            Opaque(extra={"x": {"content": data}}),
        ]

    for number in (int(VISA), float(VISA)):
        assert through(new(), *parts(number)) == Message.user(*parts("[card-1]"))


def test_a_secret_is_known_by_its_key_in_json(new):
    def parts(key):
        data = {"SecretAccessKey": key, "RequestId": NOISE[::-1]}
        return [ToolCall(name="f", arguments=data), ToolResult(structured=data)]

    assert through(new(), *parts(NOISE[:40])) == Message.user(*parts("[secret-1]"))


def test_an_id_that_is_an_address_is_hidden(new):
    part = through(new(), Opaque(extra={"x": {"user_id": ADA, "id": "ws_1"}})).content[0]
    assert part.extra == {"x": {"user_id": "[email-1]", "id": "ws_1"}}


def test_signed_thinking_is_left_out_of_a_request_only_if_it_had_to_change(new):
    def thinking(text):
        return {"type": "thinking", "thinking": text, "signature": encoded(text)}

    blocks = [thinking(f"Write to {ADA}"), thinking("Then stop."), {"type": "text", "text": "Ok"}]
    policy = new()
    for it in anthropic.decode(
        [{"role": "user", "content": "Go"}, {"role": "assistant", "content": blocks}]
    ):
        policy.push(Message.from_json(it.model_dump_json()))
    view = [haymow.Message.model_validate_json(it.to_json()) for it in policy.messages()]
    with pytest.warns(UserWarning, match="signature"):
        assert anthropic.encode(view)["messages"][1]["content"] == blocks[1:]


def test_two_conversations_share_no_placeholder(new):
    assert shown(new(), VISA) != shown(new(), VISA)


def test_a_refused_message_teaches_the_filter_no_value(new):
    class Full(Context):
        def push(self, message):
            reject("full")

        def messages(self):
            return []

    policy = new()
    kept, policy.inner = policy.inner, Full()
    with pytest.raises(Rejected):
        policy.push(Message.user(f"password={NOISE}"))
    policy.inner = kept
    assert through(policy, NOISE).text == NOISE


def test_a_pickle_holds_no_value_that_has_a_shape_and_carries_on_alike(new):
    policy = new(PATTERN="Falcon")
    text = f"{ADA} {VISA} {GITHUB} Falcon"
    first = shown(policy, text)
    saved = pickle.dumps(policy)
    assert not any(it.encode() in saved for it in (ADA, VISA, GITHUB, "Falcon"))
    assert shown(pickle.loads(saved), text) == first


def test_only_the_chosen_kinds_are_hidden(new):
    text = f"{ADA} 203.0.113.7 EMP-7"
    assert through(new(), text).text == "[email-1] 203.0.113.7 EMP-7"
    assert through(new(KINDS=" IP, card,"), text).text == f"{ADA} [ip-1] EMP-7"
    assert through(new(KINDS="none", PATTERN=r"EMP-\d"), text).text == text[:-5] + "[hidden-1]"


def test_a_pattern_leaves_placeholders_alone_and_no_rest_of_what_it_overlaps(new):
    assert through(new(PATTERN=r"\d*"), "[email-0123456789ab] 7").text == "[email-1] [hidden-1]"
    assert through(new(PATTERN="to ada"), f"Write to {ADA}.").text == "Write [hidden-1]."


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [({"KINDS": "email,name"}, "KINDS='email,name'.*phone"), ({"PATTERN": "("}, "PATTERN")],
)
def test_a_bad_setting_is_named(new, settings, complaint):
    with pytest.raises(Rejected, match=complaint):
        new(**settings)


@pytest.mark.parametrize("second", [*VALUES["phone"], "415 555 0132"])
@pytest.mark.parametrize("first", ["020 7946 0111", "(415) 555-0111", "+14155550111"])
def test_phone_numbers_with_only_a_space_between_are_both_hidden(new, first, second):
    assert through(new(KINDS="phone"), f"{first} {second}.").text == "[phone-1] [phone-2]."


def test_any_mixture_of_values_is_hidden_and_a_second_pass_changes_nothing(new):
    chance = random.Random(0)
    values = [value for kind in ("email", "card", "secret") for value in VALUES[kind]]
    for _ in range(200):
        gap = chance.choice([", ", "\n", "%2C%20", "\\n", '","', "\u3002"])
        chosen = chance.choices(values, k=5)
        text = shown(new(), gap.join(chosen)).text
        assert re.sub(r"\[\w+-\w+\]", "#", text) == gap.join("#" * 5)
        assert shown(new(), text).text == text


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        *(
            "a",
            "a@",
            "a.",
            "@a.b",
            "4",
            "4111 ",
            "4111-",
            "+2 ",
            "2.",
            "2001:",
            "DE89",
            "%25",
            "\\",
        ),
        *("sk-", "eyJ", "-eyJaaaaaaaaa", "://a:", "token=", PEM[:31], " ", '"', "a@b.co ", "\x1b["),
        *(
            "DB_PASS=",
            'key = "',
            *(
                "mysql ",
                "redis-cli ",
                "create user PASSWORD ",
                "密码:",
                "a_pw=é",
                "host=a password=",
            ),
            "Cookie: a=",
            "npm_",
            "glpat-a.",
            "pass ",
            "Q~a.acc_mmk",
            "key_111111111111_111111111111_11111111111x=aaaaaa ",
        ),
    ],
    ids=repr,
)
def test_time_is_linear_on_hostile_text(new, unit):
    def seconds(size):
        text = unit * (size // len(unit))
        began = time.process_time()
        through(new(KINDS=ALL), text, ToolCall(name="f", arguments=f"[{text}"))
        return time.process_time() - began

    assert seconds(40_000) < 30 * seconds(4_000) + 0.5


@pytest.mark.slow
def test_in_the_sandbox_a_thread_gets_the_same_placeholders_after_a_replay(tmp_path):
    component = haymow.load(built("components/redact"), inner="in-memory", env={"KINDS": ALL})
    with haymow.Threads(tmp_path / "a.db", component=component) as threads:
        thread = threads.open("a", create=True)
        for kind in VALUES:
            thread.push(haymow.Message.user(VALUES[kind][0]))
        before = [message.text for message in thread.messages()]
    with haymow.Threads(tmp_path / "a.db", component=component) as threads:
        thread = threads.open("a")
        thread.push(haymow.Message.user(ADA))
        texts = [message.text for message in thread.messages()]
    assert list(map(numbered, before)) == [f"[{kind}-1]" for kind in VALUES]
    assert texts == [*before, before[0]]
