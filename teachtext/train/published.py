"""Published text-to-video figures, from the TeachText and TS2-Net papers and their repositories."""

from typing import Any

# Each protocol's test videos and queries. MSVD's number of queries depends on the release of its captions.
TEST_SIZES = {
    "msrvtt": (2990, range(59_794, 59_801)),
    "msrvtt-1ka": (1000, [1000]),
    "msvd": (670, range(20_000, 60_000)),
    "didemo": (1004, [1004]),
    "lsmdc": (1000, [1000]),
    "activitynet": (4917, [4917]),
    "vatex": (1500, [15_000]),
    "queryd": (390, [390]),
}
# R@1, R@5, R@10 and the median rank. TeachText's models give R@50 in place of R@10 on ActivityNet. MMT is left
# out: the published one tunes BERT, and does not compare with the one here.
RECALLS: dict[str, dict[str, tuple[float, ...]]] = {
    "msrvtt": {
        "moee": (11.1, 30.7, 42.9, 15), "ce": (11.0, 30.8, 43.3, 15), "tt-ce": (11.8, 32.7, 45.3, 13),
        "ce+": (13.8, 36.5, 49.4, 11), "tt-ce+": (15.0, 38.5, 51.7, 10),
    },
    "msrvtt-1ka": {
        "moee": (21.6, 50.8, 65.6, 5.3), "ce": (21.7, 51.8, 65.7, 5), "tt-ce+": (29.6, 61.6, 74.2, 3),
        "ts2net": (47.0, 74.5, 83.8),
    },
    "msvd": {
        "moee": (21.1, 52.0, 66.7, 5), "ce": (21.5, 52.3, 67.5, 5), "tt-ce": (22.1, 52.2, 67.2, 5),
        "ce+": (25.1, 56.5, 70.9, 4), "tt-ce+": (25.4, 56.9, 71.3, 4),
    },
    "didemo": {
        "moee": (16.1, 41.2, 55.2, 8.3), "ce": (17.1, 41.9, 56.0, 8), "tt-ce": (21.0, 47.5, 61.9, 6),
        "ce+": (18.2, 43.9, 57.1, 7.9), "tt-ce+": (21.6, 48.6, 62.9, 6), "ts2net": (41.8, 71.6, 82.0),
    },
    "lsmdc": {
        "moee": (12.1, 29.4, 37.7, 23.2), "ce": (12.4, 28.5, 37.9, 21.7), "tt-ce": (13.7, 30.2, 40.1, 19.8),
        "ce+": (14.9, 33.7, 44.1, 15.3), "tt-ce+": (17.2, 36.5, 46.3, 13.7), "ts2net": (23.4, 42.3, 50.9),
    },
    "activitynet": {
        "moee": (19.7, 50.0, 92.0, 5.3), "ce": (19.9, 50.1, 92.2, 5.3), "tt-ce": (22.7, 56.2, 95.3, 4),
        "ce+": (19.4, 49.3, 92.1, 6), "tt-ce+": (23.5, 57.2, 96.1, 4), "ts2net": (41.0, 73.6, 84.5),
    },
    "vatex": {
        "ce": (47.9, 84.2, 91.3, 2), "tt-ce": (49.7, 85.6, 92.4, 2), "tt-ce+": (53.2, 87.4, 93.3, 1),
        "ts2net": (59.1, 90.0, 95.2),
    },
    "queryd": {
        "moee": (11.6, 30.2, 43.2, 14.2), "ce": (13.9, 37.6, 48.3, 11.3), "tt-ce": (14.2, 36.6, 51.1, 9.7),
        "ce+": (13.2, 37.1, 50.5, 10.3), "tt-ce+": (14.4, 37.7, 50.9, 9.8),
    },
}  # fmt: skip
GEOMEAN_MODELS = ("moee", "tt-moee", "ce", "tt-ce", "ce+", "tt-ce+")
GEOMEANS = {
    "msrvtt": (24.4, 25.8, 24.4, 25.9, 29.2, 30.4),
    "msrvtt-1ka": (41.6, 43.4, 42.0, 43.8, 50.3, 50.9),
    "msvd": (41.8, 43.2, 42.3, 42.6, 46.5, 46.6),
    "didemo": (33.2, 40.2, 34.2, 39.5, 35.8, 40.4),
    "lsmdc": (23.8, 26.0, 23.7, 25.5, 28.1, 30.7),
    "activitynet": (40.1, 45.2, 40.4, 45.0, 39.7, 46.3),
}


def published(recipe: str, benchmark: str | None, videos: int, queries: int) -> dict[str, Any] | None:
    """The figures for a recipe, if a test split of this size is the whole of the recipe's own protocol."""
    protocol, model = recipe.split("/")
    if (
        protocol != benchmark
        or protocol not in TEST_SIZES
        or videos != TEST_SIZES[protocol][0]
        or queries not in TEST_SIZES[protocol][1]
    ):
        return None
    third = "R@50" if protocol == "activitynet" and model != "ts2net" else "R@10"
    figures = dict(zip(("R@1", "R@5", third, "MdR"), map(float, RECALLS[protocol].get(model, ())), strict=False))
    if protocol in GEOMEANS and model in GEOMEAN_MODELS:
        figures["geomean"] = GEOMEANS[protocol][GEOMEAN_MODELS.index(model)]
    return {"recipe": recipe, "t2v": figures} if figures else None
