"""Cut text into words that compare equal whatever their case, accents and separators."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import regex

CACHED_CHUNKS = 1 << 16  # A chunk is what lies between two spaces.
# In scripts without spaces each character is a word. Korean is among them, since its particles join their nouns.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTERS = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+"
_WORD = regex.compile(rf"[[{UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*|{_LETTERS}(?:['\u2019]{_LETTERS})*", regex.V1)
_IS_UNSPACED = regex.compile(rf"[{UNSPACED}]")
_INSIDE_WORD = regex.compile(
    r"['\u2019]|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})|(?<=\p{L})(?=\p{N})|(?<=\p{N})(?=\p{L})"
)
# Accents, and the vowel signs that Hebrew and Arabic may leave out. The marks of other scripts are letters.
_IGNORED = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f'\u2019]")
_STROKED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_QUOTED = regex.compile(r'(?<![A-Za-z0-9])["“„«「]([^"“”„«»「」]*)["”“»」]')


def fold(word: str) -> str:
    if word.isascii():
        return word.lower().replace("'", "")
    bare = _IGNORED.sub("", unicodedata.normalize("NFD", word.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_STROKED)


def words(text: str) -> list[str]:
    return [word for chunk in text.split() for word in _words(chunk)]


def parts(text: str) -> list[str]:
    """The words, cut at camelCase, digits and apostrophes too."""
    return [part for chunk in text.split() for part in _parts(chunk)]


def is_unspaced(word: str) -> bool:
    return bool(_IS_UNSPACED.match(word))


def index_terms(text: str) -> str:
    """The words in order, then their parts and each pair of parts, so that "race_car" is found as "racecar" too."""
    whole, cut = words(text), parts(text)
    others = {*cut, *(first + second for first, second in pairwise(cut))}
    return " ".join([*whole, *sorted(others.difference(whole))])


def singular_and_plural(word: str) -> list[str]:
    """By the English rule. Other inflections are left to the match by meaning."""
    if len(word) < 3 or not (word.isascii() and word.isalpha()):
        return [word]
    return [word, word[:-1] if word.endswith("s") and len(word) > 3 else word + "s"]


def quoted_phrases(query: str) -> list[str]:
    """What a query has in quotation marks, and so must be matched as it is."""
    return [phrase for phrase in _QUOTED.findall(query) if words(phrase)]


def is_quotation(query: str) -> bool:
    """Whether all of a query's words are in quotation marks."""
    return bool(quoted_phrases(query)) and not words(_QUOTED.sub(" ", query))


class Passage:
    """Parts of words, in which a word or a phrase is found however it is divided."""

    def __init__(self, cut: Sequence[str]) -> None:
        self.length = len(cut)
        self._letters = "".join(cut)
        self._boundaries = {0, *accumulate(map(len, cut))}

    def has(self, letters: str) -> bool:
        """Whether some parts in a row spell exactly these folded letters."""
        start = self._letters.find(letters)
        while start >= 0:
            if start in self._boundaries and start + len(letters) in self._boundaries:
                return True
            start = self._letters.find(letters, start + 1)
        return False


@lru_cache(CACHED_CHUNKS)
def _words(chunk: str) -> tuple[str, ...]:
    return tuple(filter(None, map(fold, _written_words(chunk))))


@lru_cache(CACHED_CHUNKS)
def _parts(chunk: str) -> tuple[str, ...]:
    cut = (part for word in _written_words(chunk) for part in _INSIDE_WORD.split(word))
    return tuple(filter(None, map(fold, cut)))


def _written_words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text))
