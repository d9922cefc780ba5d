"""How much a word says, from how often its language uses it. A small collection cannot tell that by itself."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache

from teachtext.search.words.tokens import fold, is_unspaced, words

# wordfreq lists words in bands: band N has those with a frequency of 10 ** (-N / 100).
COMMON_BANDS = 350
MIN_COMMON_WORDS = 3
UNLISTED = 1e-8
UNSPACED_CHARACTER = 5e-4
# Words as frequent as "with" or "this" say next to nothing.
EMPTY_FREQUENCY, MIN_WEIGHT = 6e-3, 0.25


def word_weights(query: Sequence[str], languages: Collection[str]) -> list[float]:
    """Each word's information in nats, beyond that of an empty word, in the language that fits the query best."""
    readings = [[_frequency(word, language) for word in query] for language in sorted({"en", *languages})]
    frequencies = max(readings, key=lambda reading: sum(map(math.log, reading)))
    return [max(math.log(EMPTY_FREQUENCY / frequency), MIN_WEIGHT) for frequency in frequencies]


def languages_of(texts: Sequence[str]) -> set[str]:
    """The languages of the texts that have enough common words to tell."""
    found = set()
    for text in texts:
        if len(text.split()) < MIN_COMMON_WORDS:  # Such as paths. They need not wait for every language to load.
            continue
        votes: Counter[str] = Counter()
        common = [_common_words()[word] for word in set(words(text)) if word in _common_words()]
        for bands in common:
            votes.update({language: 2 * COMMON_BANDS - band for language, band in bands.items()})
        if len(common) >= MIN_COMMON_WORDS:
            found.add(max(sorted(votes), key=votes.__getitem__))
    return found


def _frequency(word: str, language: str) -> float:
    if is_unspaced(word):
        return UNSPACED_CHARACTER
    if word.isdecimal():
        return max(10.0 ** -(len(word) + 2), UNLISTED)
    return _frequencies(language).get(word, UNLISTED)


@cache
def _frequencies(language: str) -> dict[str, float]:
    bands = list(enumerate(_bands(language)))
    return {fold(word): 10 ** (-band / 100) for band, listed in reversed(bands) for word in listed}


@cache
def _common_words() -> dict[str, dict[str, int]]:
    """Each common word's band in each language that has it."""
    import wordfreq

    common: dict[str, dict[str, int]] = {}
    for language in wordfreq.available_languages("small"):
        for band, listed in enumerate(_bands(language)[:COMMON_BANDS]):
            for word in listed:
                common.setdefault(fold(word), {}).setdefault(language, band)
    return common


def _bands(language: str) -> list[list[str]]:
    import wordfreq

    return wordfreq.read_cBpack(wordfreq.available_languages("small")[language])
