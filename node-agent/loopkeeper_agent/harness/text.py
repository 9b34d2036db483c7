"""Making a message's text safe to put into a terminal."""

import re
import unicodedata

# Format characters that scripts and emoji need: joiners, Arabic number signs, the Mongolian vowel separator.
_NEEDED = frozenset("\n\t\u200c\u200d\u0600\u0601\u0602\u0603\u0604\u0605\u06dd\u070f\u08e2\u180e")
# Tag characters are invisible, and could hide instructions. They stay only as part of a flag.
_FLAG_OR_ODD = re.compile("(\U0001f3f4[\U000e0030-\U000e007a]{2,6}\U000e007f)|[^ -~]")
_LINE_BREAK = re.compile("\r\n|[\r\x85\u2028\u2029]")


def clean(text: str) -> str:
    """Line breaks become LF, control characters their visible symbols, and invisible ones go."""
    return _FLAG_OR_ODD.sub(lambda found: found[1] or _inert(found[0]), _LINE_BREAK.sub("\n", text))


def _inert(char: str) -> str:
    if char in _NEEDED or unicodedata.category(char) not in ("Cc", "Cf", "Cs"):
        return char
    return chr(0x2400 + ord(char)) if char < " " else ""
