"""The words in which files name the splits."""

import re
from functools import lru_cache

SPLIT_NAMES = {
    "": "",
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
CLEAR = "|".join(filter(None, SPLIT_NAMES))
# Files use each of these for more than one of the splits.
UNCLEAR = "eval|evaluation|holdout|heldout|unseen|tst"
FILLER = "set|split|data|list|videos?|clips?|captions?|annos?|annotations?|samples?|ids?|files?"
QUALIFIER = f"{FILLER}|is|in|for|pre|rest|mini|public|private|challenge|final|seen|fold"

NAMES_A_SPLIT = re.compile(f"(?:{FILLER})*({CLEAR})(?:{FILLER})*")
LOOKS_LIKE_A_SPLIT = re.compile(rf"(?:{QUALIFIER}|\d)*(?:{CLEAR}|{UNCLEAR})+(?:{QUALIFIER}|\d)*[abc]?")


def plain(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


def split_named(name: str) -> str | None:
    """The split that "Training", "test_data" and the like clearly name."""
    match = NAMES_A_SPLIT.fullmatch(plain(name))
    return SPLIT_NAMES[match[1]] if match else None


@lru_cache(maxsize=256)
def looks_like_split(name: str) -> bool:
    """Whether a name is that of some split, if only as unclearly as "eval", "trainval" or "test2"."""
    return bool(LOOKS_LIKE_A_SPLIT.fullmatch(plain(name)))
