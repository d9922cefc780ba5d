"""Find what is said or written in videos, exactly and by meaning. Importing this does not import torch."""

from teachtext.search.words.hits import SOURCES, Hit
from teachtext.search.words.index import WordIndex
from teachtext.search.words.tokens import quoted_phrases

__all__ = ["SOURCES", "Hit", "WordIndex", "quoted_phrases"]
