import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_flow import scrub
from claude_flow.memory.limits import json_object
from tests.benchmarks.secret_matrix import HOSTILE, SYNTAXES, written

NOISE = "Zq7Xw2Lm9Kp4Rt8Vb3Nc"


@pytest.mark.parametrize("syntax", SYNTAXES.strip().splitlines())
def test_the_value_goes_whole_and_the_syntax_stays(syntax):
    passwords = ["hunter22", "Tr0ub4dor&3", "p4ss.w0rd(x9"]
    tokens = [NOISE, f"{NOISE}.{NOISE}", f"{NOISE}+/{NOISE}==", NOISE * 100]
    pairs = [(name, value) for name in ("DB_PASS", "clientSecret") for value in passwords + tokens]
    for name, value in pairs + [("AccountKey", token) for token in tokens]:
        assert scrub(written(syntax, name, value)) == written(syntax, name, "[SECRET]")


@pytest.mark.parametrize(
    ("frame", "value", "label"),
    [
        ("curl -s -u admin:{} https://x.io", "hunter", "PASSWORD"),
        ("curl -X POST \\\n  --user 'admin:{}' x", "p w&d", "PASSWORD"),
        ("curl -u {}: https://x.io", NOISE, "SECRET"),
        ("mysql -u root -p{} shop", "swordfish", "PASSWORD"),
        ("docker login -u ada -p {}", "swordfish", "PASSWORD"),
        ('get(url, auth=("ada", "{}"))', "swordfish", "PASSWORD"),
        ("Authorization: ApiKey {}", NOISE, "TOKEN"),
        ("Cookie: theme=dark; sid={0}; other={0}", NOISE, "SECRET"),
        ("Set-Cookie: id={}; Expires=Wed, 21 Oct 2026 07:28:00 GMT", "abc123def456", "SECRET"),
        ("create user ada identified by '{}';", "tiger", "SECRET"),
        ('source.setPassword("{}");', "swordfish", "SECRET"),
        ('password = "{}"', "correct horse battery staple", "SECRET"),
        ('{{"password": "{}"}}', 'pa\\"ss99', "SECRET"),
        ("db:\n  password: {}\n  port: 1", "swordfish", "SECRET"),
        ("passwords:\n  - {0}\n  - {0}\nport: 1", "hunter22", "SECRET"),
        ('api_keys = ["{0}", "{0}"]', NOISE, "SECRET"),
        ("url: ${{DB_PASS:-{}}}", "hunter22", "SECRET"),
        ("<key>Password</key><string>{}</string>", "hunter22", "SECRET"),
        ("The password for the staging box is {}.", "Hunter2!", "SECRET"),
        ("API key: {}", NOISE, "SECRET"),
        ("MAPS_KEY={}", "9f86d081884c7d659a2feaa0c55ad015", "SECRET"),
        ("İİİ password={}。然后", "hunter22", "SECRET"),
        ("{}/24", "10.0.0.12", "IP"),
        ("{}/32", "10.0.0.12", "IP"),
        ("Mail {}", "ada@studio.photography", "EMAIL"),
        ("Mail {}", "a@b.com.py", "EMAIL"),
    ],
)
def test_other_places_for_a_secret(frame, value, label):
    assert scrub(frame.format(value)) == frame.format(f"[{label}]")


ORDINARY = r"""
W@x.reshape q@k.mT attn@v.contiguous inputs@layer.weight icon@large.png pkg@latest.tgz
10.0.0.0/8 192.168.0.0/16 100.64.0.0/10 2001:db8::/32
f"postgres://{user}:{password}@{host}" x://%s:%s@%s x://%(u)s:%(p)s@db.example.com
redis://:$REDIS_PASSWORD@cache.example.com x://u:<password>@db.example.com x://u:***@h
?token=%s ?token=%(t)s&api_key=YOUR_API_KEY&secret=:secret ?token={0}
url = "/x?token="+token+"&a=1"; print("Password: ", given, "!")
password = getpass.getpass("Password: "); password = password.encode("latin1")
password = os.environ.get("DB_PASSWORD_2", ""); secret = derive(key1, salt)
PASSWORD=$(cat /run/secrets/pw) TOKEN=$1 PASS=%PASS% SECRET="$OTHER" API_KEY=os.getenv("KEY")
password: ${{ secrets.DB_PASSWORD }}
password: "{{ vault_password }}"
password: str
password = (first, second)
password: z.string().min(8),
password := r.FormValue("password")
$password = $_POST['password']; 'password' => 'required|min:8'
private_key: ed25519.Ed25519PrivateKey, secretKey: Uint8Array; apiKey: process.env.E2B_API_KEY,
UPDATE users SET password = ? WHERE password = :password OR password = $1
Error: invalid password: authentication failed
Use the --password option. The password is base64-encoded. Tests pass: 1234
--- PASS: TestLogin2 (0.00s)
max_tokens=4096 tokenizer="bert-base-uncased" eos_token: "</s>" token = "<|endoftext|>"
secretName: tls-cert-2024 token_url = "https://x.io/oauth2/token" "js-tokens": "4.0.0-beta.12"
key: 9f86d081884c7d65 cache_key = "9f86d081884c7d659a2feaa0c55ad015" bypass = "enabled1"
arn:aws:secretsmanager:eu-west-1:1234:secret:prod/db-AbC123
password = None; password = ""; password = "********"; PASSWORD=change-me PWD=/home/ada
curl -u "$USER:$PASS" x; docker run -u 1000:1000 -p 80:80 x; mysql -p shop
Cookie: theme=dark; lang=en-US
Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_RIGHT_HERE
"""


@pytest.mark.parametrize("text", ORDINARY.strip().splitlines())
def test_code_placeholders_and_prose_stay(text):
    assert scrub(text) == text


def scrubbed(metadata):
    return json_object("metadata", metadata, scrubbing=True)


@pytest.mark.parametrize(
    "shape",
    [
        lambda secret: {"token": {"value": secret, "type": "bearer", "expires_in": 3600}},
        lambda secret: {"api_keys": [secret, {"staging": [secret]}]},
        lambda secret: {"credentials": {"user": "ada", "pass": secret}},
        lambda secret: {"env": [{"name": "DB_PASS", "value": secret}, {"name": "A", "value": "b"}]},
    ],
)
def test_metadata_is_secret_at_any_depth_under_a_secret_key(shape):
    assert scrubbed(shape("plain")) == shape("[SECRET]") == scrubbed(shape("[SECRET]"))
    assert json_object("metadata", shape("plain"), scrubbing=False) == shape("plain")


def test_a_password_can_be_a_number():
    assert scrubbed({"password": 482913}) == {"password": "[SECRET]"}


def test_ordinary_metadata_and_a_lessons_own_fields_stay():
    digest = "9f86d081884c7d65"
    own = ("key", "answer", "rejected", "fixed", "variant", "tokens", "task_id", "id", "session_id")
    ordinary = {"eos_token": "</s>", "pad_token": "pad", "password": "${DB_PASS}", "secret": True}
    for metadata in (
        dict.fromkeys(own, digest),
        {name: [digest, digest * 4] for name in own},
        ordinary | {"pass": 12, "prompt_tokens": {"cached": "12"}, "token": None},
    ):
        assert scrubbed(metadata) == metadata


PIECES = [*HOSTILE, *"\"'=:;&,()[]{}<>@ \n", NOISE, "hunter22", "ada@example.org", "10.0.0.1"]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_scrubbing_twice_changes_nothing_more(text):
    assert scrub(scrub(text)) == scrub(text)
