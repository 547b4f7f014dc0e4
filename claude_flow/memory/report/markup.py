"""HTML as a tree. Nothing is pasted into markup, so stored text can only ever be text."""

import re
from xml.etree.ElementTree import Element

# A browser would drop these, or let them reorder the words that a person is asked to approve.
_UNSEEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def tag(name: str, /, *children: Element | str | None, **attributes: object) -> Element:
    """In the name of an attribute, `_` stands for `-`, and `class_` for `class`."""
    element = Element(
        name, {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    )
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + _visible(child)
        elif child:
            element.text = (element.text or "") + _visible(child)
    return element


def paragraph(sentences: str) -> Element:
    """What is between backticks is set as code."""
    parts = enumerate(sentences.split("`"))
    return tag("p", *(tag("code", part) if number % 2 else part for number, part in parts))


def _visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
