"""Takes names out of tools' output and keeps its form, which is what a parser is written from."""

import re
from collections.abc import Collection

from perfmon.parsers.values import pci_address

_IDENTIFIERS = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # a UUID
    r"|\b[0-9A-Z]{4}-HL\w+(?:-\w+)+"  # Gaudi's
    r"|\b0x[0-9a-f]{12,}\b",  # a serial number
    re.IGNORECASE,
)
_ADDRESSES = re.compile(r"[\w.+-]{1,64}@[\w.-]{1,255}|(?<![\w.])(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?![\w.])")
_PRIVATE_PATH = re.compile(r"(?<![\w/.])/(?!(?:dev|sys|proc)/)[\w.+-]+/[^\s:'\"]*")
_TOKEN = re.compile(
    r'(?P<key>(?:^|(?<=[{,]))[ \t]*"[A-Za-z%][\w.%() /-]{0,80}"(?=:)'  # of JSON, but no job's id
    r"|^ {4}[\w.]+(?= = )"  # of qstat -f
    r"|(?<!\S)[A-Z][a-z]\w*(?==))"  # of scontrol
    r"|\\[nrt]|(?P<word>[0-9a-fA-F:]{2,11}:[0-9a-fA-F]{2}\.[0-9]"
    r"|[^\W\d]\w*(?:-\w+)*"  # the numbers of ip-10-0-1-2 belong to the name
    r"|\w+)(?=(?P<range>-?\[[0-9])?)",  # gpu[01-04] is a name, whatever gpu is
    re.MULTILINE,
)
# The names of a job's environment variables are the user's own words, but for those that PBS sets.
_VARIABLES = re.compile(r'(?<="Variable_List":).*?(?=^\s*\},?$|\Z)', re.MULTILINE | re.DOTALL)
_VARIABLE = re.compile(r'^(\s*")(?!PBS_)([^"\n]*)(?=":)', re.MULTILINE)
_FIGURE = re.compile(r"[0-9]+(?:[KMGTkmgt]i?[Bbw]?|e|T[0-9]+)?|[A-Za-z]|[KMG]i?B|MHz|mV|true|false|null")


class Anonymiser:
    """The same name gets the same stand-in throughout, so that hosts and devices can still be matched."""

    def __init__(self, known_names: Collection[str]) -> None:
        """`known_names` are those that may turn up anywhere, such as the user's and the host's."""
        longest_first = sorted(filter(None, known_names), key=len, reverse=True)
        names = "|".join(map(re.escape, longest_first))
        domain = r"(?:\.[a-z][\w-]*)*"
        self._known = re.compile(rf"(?<![^\W_])(?:{names}){domain}(?![^\W_])", re.IGNORECASE)
        self._numbers: dict[str, int] = {}

    def figures(self, text: str) -> str:
        """For output about devices alone. Its words stay, but for known names, paths and serial numbers."""
        text = _IDENTIFIERS.sub(self._identifier, text)
        text = _PRIVATE_PATH.sub(lambda path: f"/{self._name(path[0])}", text)
        for pattern in (_ADDRESSES, self._known):
            text = pattern.sub(lambda name: self._name(name[0]), text)
        return text

    def listing(self, text: str, vocabulary: Collection[str]) -> str:
        """For output about processes or jobs. Of its words, only keys, units and `vocabulary` stay."""

        def replace(token: re.Match[str]) -> str:
            word = token["word"]
            if not word or (_is_harmless(word, vocabulary) and not token["range"]):
                return token[0]
            return self._name(word)

        text = _VARIABLES.sub(self._without_variables, text)
        text = _ADDRESSES.sub(lambda address: "@".join(map(self._name, address[0].split("@"))), text)
        text = _TOKEN.sub(replace, _IDENTIFIERS.sub(self._identifier, text))
        return self._known.sub(lambda name: self._name(name[0]), text)

    def _without_variables(self, block: re.Match[str]) -> str:
        return _VARIABLE.sub(lambda key: key[1] + self._name(key[2]), block[0])

    def _number(self, text: str) -> int:
        return self._numbers.setdefault(text, len(self._numbers) + 1)

    def _name(self, name: str) -> str:
        return name if re.fullmatch("name[0-9]+", name) else f"name{self._number(name)}"

    def _identifier(self, match: re.Match[str]) -> str:
        """Zeros in the same shape, ending in a number."""
        prefix = "0x" if match[0].lower().startswith("0x") else ""
        zeros, number = re.sub(r"\w", "0", match[0][len(prefix) :]), str(self._number(match[0]))
        return prefix + zeros[: -len(number)] + number


def _is_harmless(word: str, vocabulary: Collection[str]) -> bool:
    if _FIGURE.fullmatch(word) or pci_address(word) or pci_address(f"0000:{word}"):
        return True
    return all(_without_number(part) in vocabulary for part in word.split("-"))


def _without_number(word: str) -> str:
    """TILE_3 is as harmless as TILE."""
    return re.sub("_[0-9]+$", "", word)
