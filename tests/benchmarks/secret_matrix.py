"""Names, syntaxes and values from which secrets are generated. None of them is real."""

import base64
import re
import string
import uuid
from itertools import product
from random import Random

PASSWORD_NAMES = "password DB_PASS dbPassword smtp_passwd client_secret PGPASSWORD SECRET_KEY Pwd"
TOKEN_NAMES = "api_key AccountKey accessToken GITHUB_TOKEN token privateKey API_KEY_PROD"
# `N` stands for the name and `V` for the value.
SYNTAXES = r"""
N = "V"
N: str = 'V'
connect(host="db", N="V")
os.environ["N"] = "V"
os.getenv("N", "V")
const N: string = `V`;
const x = process.env.N || 'V';
{ N: 'V', port: 1 }
N := "V"
var N string = "V"
const N: &'static str = "V";
let N = String::from("V");
private static final String N = "V";
props.put("N", "V");
public string N { get; set; } = "V";
:N => 'V',
$N = 'V';
define('N', 'V');
export N=V
N=V
docker run -e N=V image
ENV N V
N: V
  N: "V" # rotate
- name: N⏎  value: V
N: |⏎  V
N = V
{"N": "V", "a": 1}
"{\"N\": \"V\"}"
{"N": {"value": "V"}}
<N>V</N>
<add key="N" value="V" />
<db user="a" N="V"/>
variable "N" {⏎  default = "V"⏎}
Server=db;N=V;Database=app
run --N V --verbose
run --N=V
X-N: V
Cookie: theme=dark; N=V; lang=en
UPDATE users SET N = 'V' WHERE id = 1;
The N is V for now.
"""
HELD_OUT_PASSWORD_NAMES = (
    "MYSQL_ROOT_PASSWORD keystorePass ldap_bind_pw Passphrase JWT_SECRET REDIS_PWD adminPassword2"
)
HELD_OUT_TOKEN_NAMES = (
    "SharedAccessKey refresh_token SENDGRID_APIKEY encryptionKey botToken MAILGUN_KEY credentials"
)
HELD_OUT_SYNTAXES = r"""
self.N: Final[str] = "V"
N: Optional[str] = Field(default="V")
settings = dict(N='V')
private readonly N: string | null = "V";
export const config = {"N":"V"}
cfg := Config{N: "V"}
N := []byte("V")
static N: &str = r#"V"#;
val N: String = "V"
System.setProperty("app.N", "V");
var N = @"V";
ENV['N'] ||= 'V'
'N' => env('N', 'V'),
$env:N = "V"
set N=V
N=V ./deploy.sh
ARG N=V
    - N=V
db: {user: app, N: V}
spring.datasource.N=V
[db]⏎N   =   V⏎port = 1
log: "user: a\nN: V\nport: 1"
{"Name": "N", "Value": "V"}
<cfg:N encrypted="false">V</cfg:N>
<property name="N"><value>V</value></property>
<N><![CDATA[V]]></N>
host=db N=V sslmode=require
java -DN=V -jar app.jar
helm install --set auth.N=V
curl -H 'N: V' localhost
Set-Cookie: N=V; Path=/; HttpOnly
DECLARE @N NVARCHAR(99) = 'V';
char N[] = "V";
| N | V |
(def N "V")
"""
WORDS = "summer tiger maple dragon coffee falcon winter purple monkey harbor rocket silver"
HELD_OUT_WORDS = "autumn badger cobalt donkey ember ginger island jungle lemon meadow orbit pepper"
HOSTILE = [
    *("a", "a.", "a@", "1.", "+1 ", "://a:", "://a:{", "?a", "?token=%s", "eyJ-", "Bearer ", "雪"),
    *(
        "key",
        "pw=",
        "pw:",
        "pw ",
        "pw(",
        "token=",
        "token=a.",
        "pw=${",
        'pw="',
        "pw=\\",
        "pw=a1b2 ",
    ),
    *("pw: a[", "<pw>", "cookie=", "cookie: a=b;", "curl ", "curl -u a", "mysql -a", "pw=[SECRET]"),
]
"""Each is repeated to fill a text, so that many matches start and few end."""
_ALPHANUMERIC = string.ascii_letters + string.digits


def drawn(random):
    """Values as machines make them."""

    def of(alphabet, length):
        return "".join(random.choices(alphabet, k=length))

    return [
        of(_ALPHANUMERIC, random.randint(16, 48)),
        random.randbytes(16).hex(),
        base64.b64encode(random.randbytes(32)).decode(),
        str(uuid.UUID(bytes=random.randbytes(16))),
        ".".join(of(_ALPHANUMERIC, length) for length in (6, 12, 20)),
        of(_ALPHANUMERIC, 3) + of(_ALPHANUMERIC + ".&(!#$%*)@^" * 2, 16) + of(_ALPHANUMERIC, 2),
        of(_ALPHANUMERIC + "-_", 700),
    ]


def chosen(random, words):
    """Short passwords as people make them, with a digit or a sign."""
    one, other = random.sample(words, 2)
    return [
        f"{one}{random.randint(1, 99)}",
        f"{one.title()}{random.randint(1990, 2030)}!",
        one.title().translate(str.maketrans("aeio", "@310")) + "7",
        f"{one}{random.choice('.&(')}{other.title()}{random.randint(10, 99)}",
    ]


def plain(random, words):
    """Passwords of letters only, which look just like the names in a program."""
    return [random.choice(words), "-".join(random.sample(words, 3))]


def cases(*, held_out, seed):
    """Yields the kind of value, the value, and a text that holds it."""
    random = Random(seed)
    passwords = (HELD_OUT_PASSWORD_NAMES if held_out else PASSWORD_NAMES).split()
    tokens = (HELD_OUT_TOKEN_NAMES if held_out else TOKEN_NAMES).split()
    words = (HELD_OUT_WORDS if held_out else WORDS).split()
    syntaxes = (HELD_OUT_SYNTAXES if held_out else SYNTAXES).strip().splitlines()
    for name, syntax in product(passwords + tokens, syntaxes):
        kinds = {"random": drawn(random)}
        if name in passwords:
            kinds |= {"human": chosen(random, words), "letters": plain(random, words)}
        for kind, values in kinds.items():
            for value in values:
                yield kind, value, written(syntax, name, value)


def written(syntax, name, value):
    fillings = {"N": name, "V": value, "⏎": "\n"}
    return re.sub(r"(?<![A-CE-Z])N(?![A-Za-z])|\bV\b|⏎", lambda slot: fillings[slot[0]], syntax)


def survives(value, text, scrubbed):
    """Any five of its characters in a row count as a miss, unless the syntax holds them too."""
    pieces = {value[start : start + 5] for start in range(len(value) - 4)}
    syntax = text.replace(value, "")
    return any(piece in scrubbed and piece not in syntax for piece in pieces)
