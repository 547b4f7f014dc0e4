import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_flow import scrub

# Built from pieces, so that no scanner takes this file for a leak.
NOISE = "Zq7Xw2Lm9Kp4" * 8
PEM = "-----{} RSA PRIVATE" + " KEY-----"
SECRETS = [
    *(
        prefix + NOISE[:length]
        for prefix, length in [
            ("sk-ant-api03-a_b-", 90),
            ("sk-proj-", 90),
            ("sk-or-v1-", 64),
            ("sk-", 48),
            ("ghp_", 36),
            ("github_pat_11A_", 70),
            ("xoxp-1234-5678-", 24),
            ("xapp-1-A-", 30),
            ("AIza", 35),
            ("sk_live_", 24),
        ]
    ),
    "AKIA" + "ZQ7XW2LM9KP4ZQ7X",
    f"eyJ{NOISE[:20]}.eyJ{NOISE[:30]}.{NOISE[:43]}",
    f"{PEM.format('BEGIN')}\nProc-Type: 4,ENCRYPTED\n{NOISE}\nAb==\n{PEM.format('END')}",
    "ada.lovelace+tag@mail.example.co.uk",
    "josé@example.es",
    "078-05-1120",
    "4111111111111111",
    "5555 5555 5555 4444",
    "3782-822463-10005",
    "(415) 555-2671",
    "415-555-2671",
    "+1 415 555 2671",
    "+44 20 7946 0958",
    "+4915112345678",
    "203.0.113.7",
    "10.0.0.12",
    "2001:db8::8a2e:370:7334",
]


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
@pytest.mark.parametrize("frame", ["{}", "See {}.", '{{"a":"{}"}}', "用{}吧", "x={};", "({})"])
def test_a_secret_goes_whole_and_its_surroundings_stay(secret, frame):
    label = scrub(secret)
    assert label[1:-1].replace("_", "").isalpha()
    assert scrub(frame.format(secret)) == frame.format(label)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgres://app:p@ss:w0rd@db.internal/x", "postgres://app:[PASSWORD]@db.internal/x"),
        ("redis://:hunter2@localhost:6379", "redis://:[PASSWORD]@localhost:6379"),
        ("amqp://u:a/b+c@host", "amqp://u:[PASSWORD]@host"),
        (
            "https://x.io/?page=2&access_token=abc&a=1",
            "https://x.io/?page=2&access_token=[SECRET]&a=1",
        ),
        ("https://x.io/f?X-Amz-Signature=9f3c", "https://x.io/f?X-Amz-Signature=[SECRET]"),
        ("Authorization: Bearer a1b2c3.d4e5", "Authorization: Bearer [TOKEN]"),
        ("Authorization: Basic YWRhOnB3MTIz", "Authorization: Basic [TOKEN]"),
        (f"aws_secret_access_key = {NOISE[:40]}", "aws_secret_access_key = [SECRET]"),
        (f"a\\nghp_{NOISE[:36]}", "a\\n[API_KEY]"),
        (f"{PEM.format('BEGIN')}\n{NOISE}\n{NOISE} was cut", "[PRIVATE_KEY] was cut"),
        ("SSN: 078051120, phone: 4155552671", "SSN: [SSN], phone: [PHONE]"),
        ("203.0.113.7:8080", "[IP]:8080"),
        (f"\x1b[31mghp_{NOISE[:36]}\x1b[0m", "\x1b[31m[API_KEY]\x1b[0m"),
        (f"env['API_KEY']   = '{NOISE[:32]}'", "env['API_KEY']   = '[SECRET]'"),
        (f"api_key: str = '{NOISE[:32]}'", "api_key: str = '[SECRET]'"),
        (f"run --api-key {NOISE[:32]} now", "run --api-key [SECRET] now"),
        (f"SECRET_KEY_BASE={NOISE[:32]}", "SECRET_KEY_BASE=[SECRET]"),
        ("DB_PASSWORD=Xk9#mP2$vL8@qR5!nT3wZz", "DB_PASSWORD=[SECRET]"),
        (f"Authorization: token {NOISE[:32]}", "Authorization: token [TOKEN]"),
        ("postgres://app:12345#abc@db/x", "postgres://app:[PASSWORD]@db/x"),
    ],
    ids=range(20),
)
def test_secrets_known_by_their_context(text, expected):
    assert scrub(text) == expected == scrub(expected)


@pytest.mark.parametrize("gap", ["\n", "\t", "\r\n"])
def test_an_escaped_line_break_hides_nothing(gap):
    lines = ["Customer", "4111 1111 1111 1111", "123-45-6789", "415-555-2671", "+44 20 7946 0958"]
    lines += ["203.0.113.7", "ada@example.org", "Authorization: Basic YWRhOnB3MTIz"]
    lines += ["curl -u ada:hunter22 x.io", f"eyJ{NOISE[:12]}.{NOISE[:12]}.a"]
    scrubbed = json.loads(scrub(json.dumps(gap.join(lines)))).split(gap)
    assert scrubbed == [*map(scrub, lines)]
    assert {*scrubbed} & {*lines} == {"Customer"}


@pytest.mark.parametrize(
    "text",
    [
        "at 1767225600, 1767225600123 and 1767225600123456789",
        "2031-04-09T12:30:45.123+02:00, 2031-04-09 12:30:45 +1000 2031, 20310409123045",
        "550e8400-e29b-41d4-a716-446655440000 12345678-1234-1234-1234-123456789012",
        "commit 4111111111111111a9f3c2d8e7b6a5f4c3d2e1f0 id 4111111111111112 order 123456789",
        "v1.2.3.4, version 1.2.3.4, opencv==4.9.0.80, 1.2.3.4.5, 10.0.19045.1, Chrome/120.0.0.0",
        "127.0.0.1:8080 0.0.0.0 ::1 255.255.255.0 12:30:45 aa:bb:cc:dd:ee:ff",
        "git@github.com:a/b.git react@18.2.0 @scope/pkg logo@2x.png @app.route('/') a@b.dot(c)",
        "std::map dead::beef xs[1::2] sizes 256 512 1024, x+1234567890, 0.4111111111111111",
        "Use Bearer authentication: Bearer ${TOKEN}, Bearer <token>",
        "getty@tty1.service x@self.weight docker://node:20-alpine@sha256:ab /x?key=name&auth=false",
        '"version": "1.2.3.4", version = "4.10.0.84", <Version>1.2.3.4</Version>',
        "token = get_access_token_for_user_v2, password: /run/secrets/db_password_v2",
        "token = getAccessTokenForUserV2; secret: MY_SERVICE_SECRET_NAME",
        "sk-learn task-management-system-design-overview max_tokens=4096",
        "password = request.form['password']; token = create_access_token_for_user(u)",
        "http://localhost:3000/@me?sort_key=name http://[::1]:80/@x",
    ],
)
def test_ordinary_technical_text_survives(text):
    assert scrub(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("token=令牌过期之后需要重新登录才能继续使用这个系统a", None),
        (f"[SECRET]:{NOISE[:20]}", None),
        ("078-05-1120\n411111111", "[SSN]\n411111111"),
        ("2002::1+1104410028", "[IP]+1104410028"),
    ],
)
def test_found_by_fuzzing(text, expected):
    assert scrub(text) == scrub(scrub(text)) == (expected or text)


words = st.lists(st.text("abcxyz雪é", min_size=1), max_size=5).map(" ".join)


@given(words, st.sampled_from(SECRETS), words, st.sampled_from(SECRETS))
def test_secrets_go_wherever_they_stand(before, one, between, other):
    expected = f"{before} {scrub(one)}, {between} {scrub(other)}"
    assert scrub(f"{before} {one}, {between} {other}") == expected


@given(st.text(st.characters(exclude_characters="0123456789@-_:=ABkK")))
def test_text_with_no_makings_of_a_secret_is_unchanged(text):
    assert scrub(text) == text
