"""Removing secrets and personal data from text, in time linear in its length.

Every repeat is bounded or possessive, and starts only at the edge of a token.
"""

import hashlib
import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache


@dataclass(frozen=True)
class _Rule:
    label: str
    hint: str
    """A quick search that rules most text out."""
    pattern: str
    """A group named `keep` is a lead-in that stays."""
    confirm: Callable[[str], object] = bool

    @cached_property
    def applies(self) -> Callable[[str], object]:
        return re.compile(self.hint).search

    def apply(self, text: str) -> str:
        return re.sub(self.pattern, self._replace, text, flags=re.ASCII | re.VERBOSE)

    def _replace(self, match: re.Match[str]) -> str:
        keep = match.groupdict().get("keep") or ""
        return f"{keep}[{self.label}]" if self.confirm(match[0][len(keep) :]) else match[0]


def _digits(text: str) -> list[int]:
    return [int(character) for character in text if character.isdigit()]


def _passes_luhn(text: str) -> bool:
    digits = _digits(text)[::-1]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0


def _names_a_host(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or text.startswith(("0.", "255.")))


def _looks_random(text: str) -> bool:
    """Not a name, a path or a constant: those are mostly runs of letters in one case."""
    if len(re.findall(r"\d+", text)) >= 3:
        return bool(re.search("[A-Za-z]", text))
    in_words = sum(map(len, re.findall("[a-z]{3,}", text)))
    return text.upper() != text and in_words < 0.4 * len(text)


_AFTER_ESCAPE = r"(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\d\[;]m)"  # `\n`, `%20`, a colour code
_EDGE = rf"(?:(?<![A-Za-z0-9])|{_AFTER_ESCAPE})"
_SECRET_NAME = "(?:api[_-]?key|access[_-]?key|private[_-]?key|secret|token|passw(?:or)?d)"
_NUMBER_START = r"(?<!\w)(?<![\dA-Fa-f][.-])"
_NUMBER_END = r"(?!\w|[.-][\dA-Fa-f])"
_LETTERS = r"A-Za-z0-9\u00c0-\u024f"

_RULES = (
    _Rule(
        "PRIVATE_KEY",
        "-----BEGIN",
        r"""-----BEGIN[ A-Z0-9]{0,30}\ PRIVATE\ KEY(?:\ BLOCK)?-----
        (?: (?:(?!-----)[\s\S])*+ -----END[ A-Z0-9]{1,50}-----
          | (?:(?:\s|\\[nr])*+ [A-Za-z0-9+/=]{16,}+)*+ )""",
    ),
    _Rule(
        "PASSWORD",
        "://",
        r"""(?P<keep>://[^\s/:\[]{0,256}+:) (?!\d+[/?]|\$\{|\[PASSWORD\]@)
        (?: [^\s/"<>]{1,512} | [^\s@"<>]{1,512}+ ) (?=@(?!sha256:))""",
    ),
    _Rule(
        "SECRET",
        r"[?&#][\w.-]{1,60}=",
        r"""(?i)(?P<keep>[?&\#] (?: [\w.-]{0,40}?
            (?:token|secret|password|passwd|signature|credential|(?:api|access|secret)[_-]?key)
          | pwd | (?:key|sig|auth|session_?id)(?==[^\s&\#]{10}) ) =)
         (?![\[{$<]) [^\s&\#"'<>)]++""",
    ),
    _Rule("SECRET", "hooks.slack", r"(?P<keep>hooks\.slack\.com/[a-z]{1,12}/)[\w/-]{16,}+"),
    _Rule(
        "API_KEY",
        r"[sr]k[-_]|gh[pousr]_|github_pat_|xox|xapp-|AIza|A[KS]IA|hf_|npm_|glpat-",
        _EDGE
        + r"""(?: sk-(?:ant|proj|or|svcacct|admin|None)-[\w-]{8,}+ | sk-[A-Za-z0-9]{20,}+[\w-]*+
          | gh[pousr]_[A-Za-z0-9]{20,}+ | github_pat_\w{20,}+ | glpat-[\w-]{20,}+
          | (?:xoxe\.)?(?:xox[a-z]|xapp)-[A-Za-z0-9-]{10,}+ | AIza[\w-]{30,}+
          | A[KS]IA[A-Z0-9]{16}\b | (?:hf|npm)_[A-Za-z0-9]{30,}+
          | [sr]k_(?:live|test)_[A-Za-z0-9]{16,}+ )""",
    ),
    _Rule(
        "TOKEN",
        "eyJ",
        r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=\[\dm)|(?<=[\[;]\d\dm))eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
    ),
    _Rule(
        "TOKEN",
        "earer|EARER|uthorization",
        r"""(?i)(?P<keep>\b(?:bearer|authorization["']?:\ ?["']?(?:basic|token))[ \t]{1,8})
        [\w~+/-]++(?:\.[\w~+/-]++)*+=*+""",
        lambda token: len(token) >= 24 or (len(token) >= 8 and re.search(r"\d|.[a-z][A-Z]", token)),
    ),
    _Rule(
        "SECRET",
        r"(?i)key|secret|token|passw",
        rf"""(?i)(?P<keep>(?<!\[){_SECRET_NAME} (?:_key)?(?:_base)? [\\"'\]]{{0,3}}
            (?: (?::\ str)? \ {{0,40}}[:=]\ {{0,40}} | (?<=-key)\  | (?<=-token)\  ) [\\"']{{0,2}})
        [\w!\#$%*+/:=?@^|~-]{{16,512}}+ (?![(\[]|\.\w)""",
        _looks_random,
    ),
    _Rule(
        "EMAIL",
        "@",
        rf"""(?<![{_LETTERS}_%+-]) (?!git@) [{_LETTERS}_][{_LETTERS}_.%+-]{{0,127}}+
        @ (?!v?\d+\.\d|\dx\.|self\.) (?:[{_LETTERS}-]{{1,63}}+\.){{1,8}}
        (?!(?:service|socket|timer|target|mount|slice)\b) [A-Za-z]{{2,24}}+ (?![\d(])""",
    ),
    _Rule(
        "CARD",
        r"\d{4}[ -]?\d{4}",
        _NUMBER_START
        + r"""(?=[3-6]|2[2-7]) (?: \d{14,16} | \d{4}([ -])\d{4}\1\d{4}\1\d{4}
          | \d{4}([ -])\d{6}\2\d{4,5} )"""
        + _NUMBER_END,
        _passes_luhn,
    ),
    _Rule(
        "SSN",
        r"\d{3}[ -]?\d\d[ -]?\d{4}",
        rf"""(?: (?P<keep>(?<!\[)(?i:\bssn|social\ security(?:\ number)?)\D{{1,8}})
            \d{{3}}\ ?\d\d\ ?\d{{4}}
          | {_NUMBER_START}\d{{3}}-\d\d-\d{{4}} ) {_NUMBER_END}""",
    ),
    _Rule(
        "PHONE",
        r"\+\d|\d{3}[ .-]?\d{3}",
        rf"""(?: (?<![\w+)\]]) \+[1-9]\d{{0,14}}+
            (?:[ -]?\(\d{{1,4}}\)\d{{0,8}}+|[ -]\d{{1,10}}+){{0,5}}
          | (?<!\w) \(\d{{3}}\)\ ?\d{{3}}[ .-]\d{{4}}
          | {_NUMBER_START} (?:\+?1[ .-])? \d{{3}}(?P<gap>[.-])\d{{3}}(?P=gap)\d{{4}}
          | (?P<keep>(?<!\[)(?i:\b(?:phone|tel|mobile|call(?:\ me)?(?:\ (?:at|on))?))[ :="']{{1,4}})
            \d{{3,5}}\ ?\d{{3,4}}\ ?\d{{3,4}}
        ) {_NUMBER_END}""",
        lambda number: len(_digits(number)) >= 10,
    ),
    _Rule(
        "IP",
        r"\d\.\d{1,3}\.\d{1,3}\.\d",
        # With a version's label in front, the match is no longer an address.
        r"""(?:(?i:version)\W{1,6})? (?<![\w.]) (?<![=~<>]=) (?<!Chrome/) (?<![a-z]-)
        \d{1,3}(?:\.\d{1,3}){3} (?!\w|\.\d|-[A-Za-z])""",
        _names_a_host,
    ),
    _Rule(
        "IP",
        r":[0-9A-Fa-f]{0,4}:",
        r"""(?i)(?<![\w:]) (?:[23][0-9a-f]{3}|f[cd][0-9a-f]{2}|fe80)
        (?:(?:::?)[0-9a-f]{1,4}){1,7} (?:::)? (?!\w|:[0-9a-f])""",
        _names_a_host,
    ),
)


def scrub(text: str) -> str:
    """Replace keys, tokens, passwords in URLs and personal data with labels such as `[EMAIL]`."""
    for rule in _RULES:
        if rule.applies(text):
            text = rule.apply(text)
    return text


def scrub_value(key: str, value: str) -> str:
    """Scrub a value in a JSON object, where the key alone may show that it is a secret."""
    is_secret = value and re.search(f"(?i){_SECRET_NAME}(?:[_-]?key)?$", key[-40:])
    return "[SECRET]" if is_secret else scrub(value)


@lru_cache(maxsize=256)
def scrub_name(name: str) -> str:
    """Scrub a key or an id. A short digest keeps two names apart when only their secrets differ."""
    clean = scrub(name)
    return name if clean == name else f"{clean}#{digest(name)[:8]}"


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
