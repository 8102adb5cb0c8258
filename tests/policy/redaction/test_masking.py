"""What is masked and what is left alone. Every key is made up at run time."""

import argparse
import random
import secrets
import string
import time
import urllib.request
from pathlib import Path

import pytest
from command import results_sent
from hostile import edit, read, search
from hypothesis import given
from hypothesis import strategies as st

from pawl.common.secret_names import _NAMES, kind_of
from pawl.policy.redaction.masking import find_pii, holds_mask, mask_pii, mask_secrets
from pawl.policy.redaction.secret_values import known_secret
from pawl.tools.shell.sandbox import command_environment

pytest_plugins = ["hostile"]

MASK = "[masked:secret]"


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


KEYS = {
    "openai": "sk-proj-" + noise(48),
    "deepseek": "sk-" + noise(32, "0123456789abcdef"),
    "github": "ghp_" + noise(36),
    "aws": "AKIA" + noise(16, string.ascii_uppercase),
    "google": "AIza" + noise(35),
    "slack": "xoxb-" + noise(40),
    # Only gitleaks' rules know these.
    "digitalocean": "dop_v1_" + noise(64, "0123456789abcdef"),
    "sendgrid": f"SG.{noise(22)}.{noise(43)}",
    "shopify": "shpat_" + noise(32, "0123456789abcdef"),
    "jwt": f"eyJ{noise(20)}.eyJ{noise(30)}.{noise(43)}",
}


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("around", ["@", "(@, then)", "密钥是@。", '"a\\n@"'])
def test_key_formats(name, around):
    assert mask_secrets(around.replace("@", KEYS[name])) == around.replace("@", MASK)


@pytest.mark.parametrize(
    "line",
    ["SOME_API_KEY={}", 'export A_TOKEN="{}"', '{{"apiKey": "{}"}}', "secret: {}", "Bearer {}", "pg://ann:{}@db/x"],
)
def test_assignments_keep_their_names(line):
    assert mask_secrets(line.format(noise(40))) == line.format(MASK)


@pytest.mark.parametrize("at", range(2**16 - 80, 2**16 + 1, 40))
def test_a_key_is_found_wherever_it_stands_in_long_text(at):
    assert mask_secrets(" " * at + KEYS["digitalocean"] + " " * 9000).strip() == MASK


SETTINGS = [
    "define( 'DB_PASSWORD', '@' );",
    "  password: @",
    "spring.datasource.password=@",
    "Server=db;Pwd=@;Encrypt=yes",
    "<password>@</password>",
    '<add key="SmtpPassword" value="@" />',
    '- name: DB_PASSWORD\n  value: "@"',
    '{"body": "{\\"password\\": \\"@\\"}"}',
    "PGPASSWORD=@ psql -h db",
    "mysql -u root -p@ app",
    "密码：@，请勿外传",
]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("mark", ["", "conf/secrets.py:12: ", "/etc/passwd:3:", "+", "web-1  | "])
def test_only_the_password_goes_however_a_setting_arrives(setting, mark):
    text = "".join(f"{mark}{line}\n" for line in setting.split("\n"))
    for password in (noise(12), "Harbor2031!", "velvetmonkey"):
        assert mask_secrets(text.replace("@", password)) == text.replace("@", MASK)
    assert mask_secrets(text.replace("@", MASK)) == text.replace("@", MASK)


@pytest.mark.parametrize("length", [12, 50, 299, 300, 5000])
def test_a_password_with_signs_goes_whole(length):
    password = noise(length, string.ascii_letters + string.digits + "!#&*()-_=+@,;")
    assert mask_secrets(f"PASSWORD = '{password}' # set") == f"PASSWORD = '{MASK}' # set"


@pytest.mark.parametrize("filler", [".", "twitter", "key "])
def test_a_key_is_masked_wherever_the_windows_around_keywords_fall(filler):
    key = "dp.pt." + "q7Zx3Kv9Lm2Wc8Rt5Yb1Nd6Hs4Jf0Gp7Ue3Ai9Ox2Tk"
    for distance in (*range(2**13 - 60, 2**13 + 5, 4), 2**14 - 20):
        assert key[-8:] not in mask_secrets(f"dp.pt. {(filler * distance)[:distance]} {key} end")


def test_a_known_word_is_hidden_only_as_a_password():
    known = [known_secret("postgres")]
    code = "import postgresql\nimage: postgres:16\nPOSTGRES_USER=postgres\npsql -U postgres"
    assert mask_secrets(code, known) == code
    for line in ("postgres://postgres:{}@db", "connect(password='{}')", "  password = {}", "The password is {}."):
        assert mask_secrets(line.format("postgres"), known) == line.format(MASK)
    assert mask_secrets("f(password=password)", [known_secret("password")]) == "f(password=password)"
    assert mask_secrets("a-postgres42-b", [known_secret("postgres42")]) == f"a-{MASK}-b"


def test_a_file_with_a_password_from_the_environment_can_be_read_and_edited(scene, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("STRIPE_KEY", noise(24))
    source = 'import postgresql\nconnect("postgres://postgres:{}@db", "{}")\n'
    file = scene.write("db.py", source.format("postgres", noise(24)))
    scene.run(read("db.py"), search("connect"), edit("db.py", "import postgresql", "import postgresql as pg"), yes=True)
    shown, hit, _ = results_sent(scene.provider)
    assert shown == source.format(MASK, MASK) and hit == f"db.py:2: {shown.splitlines()[1]}"
    assert file.read_text() == source.format("postgres", noise(24)).replace("postgresql", "postgresql as pg")


@pytest.mark.parametrize("pattern", " ".join(_NAMES.values()).split())
def test_every_listed_name_is_searched_for(pattern):
    name = "APP_" + pattern.replace("?", "").strip("_").upper()
    assert kind_of(name) and mask_secrets(f"{name}={noise(30)}") == f"{name}={MASK}"


def test_commands_get_no_variable_that_may_hold_a_secret(monkeypatch):
    names = "A_KEYS MYKEY_2 TOKEN_FILE PUBLIC_KEY X_AUTH DB_PWD OTEL_HEADERS OP_SESSION_a PAWL_X GIT_CONFIG_VALUE_0"
    values = ["pg://a:a@db", "--token=" + "0x" + noise(40), "Bearer " + noise(20), "sk-fading-circle-container-2XL"]
    withheld = dict.fromkeys(names.split(), "1") | {f"PLAIN_{n}": value for n, value in enumerate(values)}
    kept = {"PWD": "/a", "OLDPWD": "/b", "GOPATH": "/home/keys/go", "TASK": "1", "GIT_AUTHOR_NAME": "Ann"}
    for name, value in (withheld | kept).items():
        monkeypatch.setenv(name, value)
    assert command_environment(confined=True).keys() & (withheld | kept) == kept.keys()


def test_a_weak_password_in_an_environment_listing():
    assert mask_secrets("A=1\nDB_PASSWORD=correcthorse\nB=2") == f"A=1\nDB_PASSWORD={MASK}\nB=2"


@pytest.mark.parametrize("joint", ["\n", "\r\n", "\\n", "\nkeys.txt:12: "])
def test_private_keys_whole_or_cut_off(joint):
    begin, end = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
    key = joint.join([begin, *[noise(64)] * 5, noise(10) + "==", end])
    assert mask_secrets(f"a {key} b") == f"a {MASK} b"
    assert mask_secrets(joint.join([begin, noise(64), noise(50)])) == MASK
    assert not holds_mask(mask_secrets(f'HEAD = "{begin}"\nTAIL = "{end}"'))


def test_known_values_overlap_and_stand_ins_are_ignored():
    assert (
        mask_secrets("a open sesame street EMPTY", ["open sesame", "sesame street", "", "EMPTY"]) == f"a {MASK} EMPTY"
    )


@pytest.mark.parametrize(
    "code",
    [
        'API_KEY = os.environ["OPENAI_API_KEY"]',
        "connect(API_KEY=settings.API_KEY, SECRET=CLIENT_SECRET)",
        "const token = base64EncodedToken;",
        "OPENAI_API_KEY=your-key-goes-here",
        "OPENAI_API_KEY=sk-" + "x" * 30,
        "GH_TOKEN=${{ secrets.GITHUB_TOKEN }}",
        'password = "password123"',
        'CACHE_KEY = "a1b2c3d4e5f6a7b8c9"',
        "MAX_TOKENS=10000000",
        "RESET_PASSWORD=disabled",
        'EOS_TOKEN="endoftext"',
        "def login(password: SecretStr, token=None):",
        "    password = base64.b64decode(stored[6:])",
        'FIELDS = ("password", "first_name")',
        '{"password": "Enter your password", "passwordLength": "sixteen"}',
        "password_file: /run/secrets/db1",
        "Use class sk-fading-circle-container-2XL here",
        "private_key: ed25519.Ed25519PrivateKey",
        'class="sk-fading-circle-spinner-large"',
        "postgres://postgres:postgres@db/x postgres://user:password@db/x",
    ],
)
def test_ordinary_code_is_left_alone(code):
    assert mask_secrets(code) == code


@pytest.mark.parametrize("module", [argparse, secrets, urllib.request])
def test_real_source_is_left_alone(module):
    assert not holds_mask(mask_secrets(Path(module.__file__).read_text()))


PERSONAL = {
    "email": ["ann.lee+x@mail.example.com", "12345@example.cn"],
    "phone": ["13800138000", "+86 138-0013-8000", "010-62345678", "+44 20 7946 0958", "(415) 555-0132", "+14155550132"],
    "card": ["4111111111111111", "4111 1111 1111 1111", "3782-822463-10005"],
    "id": ["11010519491231002X"],
}


@pytest.mark.parametrize(("kind", "value"), [(kind, value) for kind in PERSONAL for value in PERSONAL[kind]])
@pytest.mark.parametrize("around", ["{}", "It is {}.", "号码是{}请保存", "a,{},1", "phone: {}"])
def test_personal_data(kind, value, around):
    wide = "".join(c if c == " " else chr(ord(c) + 0xFEE0) for c in value)
    for spelling in (value, wide):
        assert mask_pii(around.format(spelling)) == around.format(f"[masked:{kind}]")


@pytest.mark.parametrize(
    "text",
    [
        "4111111111111112 110105194912310021 1700000000 1700000000000 123456789012",
        "2027-01-02 08:35:37 +0800, 20270102083537, 1.20.300.4000, 192.168.100.200",
        "0.13800138000 13800138000.5 order_13800138000 9913800138000 +1234567890.12 1 234 567 890",
        "550e8400-e29b-41d4-a716-13800138000a 978-7-111-54742-6",
        "react@18.2.0 @types/node logo@2x.png git@example.com:ann/app.git a @ b.T",
    ],
)
def test_other_numbers_and_names_are_left_alone(text):
    assert find_pii(text) == []


@given(st.text(), st.text(min_size=16), st.text())
def test_a_known_value_never_survives(before, value, after):
    masked = mask_secrets(before + value + after, [value])
    assert value not in masked and holds_mask(masked)


UNITS = ["a", "1", "1 ", "+1", "a@", "a.", "@a.", "sk-", "eyJ", "token=", "token=1/", "secret", "://a:", "１a"]
UNITS += ["pw='", "curl ", "key>", "SG.", "dop_v1_"]


@pytest.mark.parametrize("unit", [*UNITS, "-----BEGIN " + "PRIVATE KEY-----"])
def test_no_input_is_quadratic(unit):
    def cpu_seconds(size):
        start = time.thread_time()
        mask_pii(mask_secrets(unit * (size // len(unit)), ["a" * 20 + "b"]))
        return time.thread_time() - start

    # Twenty times the text costs 20 times as much if the work is linear, and 400 times if it is quadratic.
    small = cpu_seconds(10_000)
    assert cpu_seconds(200_000) < 100 * small + 0.5
