"""The check that a user would write for each convention, from its words alone."""

import re

_HEADS = {
    "function": r"^def ",
    "method": r"^ +def (?!__)",
    "class": r"^class ",
}
_NAMED = {
    "function argument": r"^def \w+\((?:[^()\n]*, *)?(?!NAME\b)\w+(?= *[:=,)])(?![^\[\n]*\])",
    "variable": r"^ *(?:\w+, *)*(?!NAME\b)\w+(?:, *\w+)*(?:: [^=\n]+)? = ",
    "attribute": r"\bself\.(?!NAME\b)\w+(?:: [^=\n]+)? = ",
} | {kind: rf"{head}(?!NAME\b)\w+" for kind, head in _HEADS.items()}
_NAMES = {
    "start ": r"{}\w*",
    "end ": r"\w*{}",
    "the string": r"\w*{}\w*",
    "single digit": r"\w*\d",
    "UPPERCASE": r"[A-Z][A-Z\d_]*",
    "CamelCase": r"[A-Z][a-z\d][A-Za-z\d]*",
    "snake_case": r"[a-z\d_]+",
}
_METHOD_WITHOUT = r"^    def (?!__).*\n(?!(?:(?: {8}.*)?\n)*? {8}%s\b)"


def written_for(text):
    """The `forbid` or the `require` for one convention."""
    quoted = next(iter(re.findall(r"'@?(\w+)'", text)), "")
    kind = next((each for each in _NAMED if f" {each}" in text), None)
    if "import the" in text:
        return {"require": rf"^import (?:\w+, *)*{quoted}\b"}
    if "comments" in text:
        return {"require": r"(?:^|\s)# ?\w"}
    if "decorator" in text:
        head = _HEADS["class" if text.endswith("classes") else kind]
        return {"forbid": rf"(?<!@(?:\w+\.)?{quoted}\b.*\n(?: *@.*\n)*){head}"}
    if "annotations" in text:
        return {"forbid": r"^def \w+\([^:\n]*\):"}
    if "docstrings" in text:
        return {"forbid": r"^ +def (?!__).*:\n(?! *(?:\"\"\"|'''))"}
    if " statements" in text:
        return {"forbid": _METHOD_WITHOUT % text.split()[2]}
    name = next(pattern for words, pattern in _NAMES.items() if words in text)
    return {"forbid": _NAMED[kind].replace("NAME", name.format(quoted))}
