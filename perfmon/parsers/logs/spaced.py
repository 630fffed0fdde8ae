"""Tables whose columns are set apart by spaces, as `awk`, `printf` and `column -t` leave them."""

import re

SPACE = " "

# What stays with the word before it.
_UNIT = re.compile(r"[\[(].*[\])]|%|[KMG]i?B|W|°?C|MHz")
_CLOCK = re.compile(r"\d\d?:\d\d:\d\d.*|[AP]M")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")


def spaced_headings(text: str) -> list[str]:
    """Where wide gaps part the headings, a single space is within one, as in `GPU util  Power`."""
    text = text.strip("# ")
    return (
        re.split(r" {2,}", text) if "  " in text and " " in re.sub(r" {2,}", "", text) else spaced_words(text)
    )


def spaced_words(text: str) -> list[str]:
    words: list[str] = []
    for word in text.strip("# ").split():
        if words and _UNIT.fullmatch(word) and word not in ("[N/A]", "(N/A)"):
            words[-1] += f" {word}"
        else:
            words.append(word)
    return words


def spaced_cells(text: str, fields: list[str]) -> list[str]:
    """A time may be several words, and so may a GPU's name."""
    cells: list[str] = []
    for word in spaced_words(text):
        follows_date = bool(cells) and _DATE.fullmatch(cells[-1]) is not None
        if cells and _CLOCK.fullmatch(word) and (word.isalpha() or (follows_date and "date" not in fields)):
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    surplus = len(cells) - len(fields)
    if surplus > 0 and "name" in fields:
        name = slice(fields.index("name"), fields.index("name") + surplus + 1)
        cells[name] = [SPACE.join(cells[name])]
    return cells
