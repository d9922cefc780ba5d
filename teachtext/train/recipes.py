"""The papers' settings by name, such as "msrvtt/tt-ce+". The numbers are those of the authors' configurations."""

from dataclasses import dataclass, replace
from typing import Any

from teachtext.base.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Options of TrainConfig, and the features that the paper used, by their names in the published archives."""

    options: dict[str, Any]
    texts: tuple[str, ...] = ()
    experts: tuple[str, ...] = ()
    teachers: tuple[str, ...] | None = None


TUNED = "gpt2-xl-finetune"
TEACHERS = ("w2v", "gpt2-xl", TUNED)
DENOISED_AT = 40
PAPER = {
    "loss": "max-margin",
    "rate_decay": 0.95,
    "standardize": False,
    "qb_norm": False,
    "distill_loss": "huber",
    "aggregate": "mean",
    "rescale": False,
}
SHARED_EXPERTS = ("resnext101_32x48d", "senet154", "densenet161", "r2p1d-ig65m", "audio", "speech")
CE_EXPERTS, CE_PLUS_EXPERTS = (*SHARED_EXPERTS, "i3d", "ocr", "face"), (*SHARED_EXPERTS, "r2p1d-ig65m-kinetics")

COLUMNS = (
    *("batch_size", "epochs", "margin", "text_clusters", "text_ghosts", "max_tokens", "expert_clusters", "max_rows"),
    *("learning_rate", "weight_decay"),  # Of Ranger, for CE and MoEE.
)
# Where a benchmark lacks a sequence expert, or has no published configuration (VATEX), MSR-VTT's values stand in.
MSRVTT = (64, 100, 0.0938, 28, 1, 37, (8, 19, 43), (29, 32, 49), 0.1, 1e-3)
MSRVTT_MOEE = (64, 100, 0.1264, 50, 2, 19, (27, 45, 20), (17, 32, 3), 0.1, 1e-3)
SETTINGS = {
    **dict.fromkeys(("msrvtt", "msrvtt-1ka", "msrvtt-1kb", "vatex"), MSRVTT),
    "msvd": (16, 300, 0.3076, 12, 0, 30, (8, 19, 75), (29, 32, 30), 0.01, 5e-5),
    "didemo": (64, 30, 0.1664, 8, 0, 48, (16, 55, 13), (23, 48, 8), 0.1, 1e-3),
    "lsmdc": (256, 15, 0.1213, 43, 0, 36, (3, 5, 30), (11, 35, 6), 0.01, 1e-3),
    "activitynet": (32, 150, 0.0605, 39, 0, 49, (6, 100, 44), (4, 29, 6), 0.1, 1e-3),
    "queryd": (128, 20, 0.2, 20, 1, 20, (16, 19, 43), (29, 32, 49), 0.01, 1e-3),
}
LACKS = {
    "msvd": ("audio", "speech"),
    "vatex": ("speech", "ocr", "face", "i3d"),
    "queryd": ("senet154", "speech", "ocr", "face", "i3d"),
}
# An epoch of MMT is about 32,000 samples (a third of one round on LSMDC), and one of TS2-Net all of a video's captions.
MMT_ROUNDS = {"msrvtt": 5, "msrvtt-1ka": 4, "msrvtt-1kb": 5, "lsmdc": 1, "activitynet": 3}
TS2NET_ROUNDS = {"msrvtt": 20, "msrvtt-1ka": 20, "vatex": 10, "lsmdc": 1, "didemo": 1, "activitynet": 1}


def _expert_models(benchmark: str) -> dict[str, Recipe]:
    def recipe(model: str, row: tuple, text: str, experts: tuple[str, ...], **options: Any) -> Recipe:
        options = {**PAPER, "model": model, "optimizer": "ranger", **dict(zip(COLUMNS, row, strict=True)), **options}
        experts = tuple(name for name in experts if name not in LACKS.get(benchmark, ()))
        return Recipe(options=options, texts=(text,), experts=experts)

    row, text = SETTINGS[benchmark], "w2v" if benchmark in ("lsmdc", "queryd") else "openai"
    return {
        "moee": recipe("moee", MSRVTT_MOEE if benchmark.startswith("msrvtt") else row, text, CE_EXPERTS),
        "ce": recipe("ce", row, text, CE_EXPERTS),
        "ce+": recipe("ce+", row, TUNED, CE_PLUS_EXPERTS, optimizer="radam", learning_rate=1e-3, weight_decay=1e-5),
    }


def _mmt(benchmark: str) -> Recipe:
    tokens, decay = (100, 0.9) if benchmark == "activitynet" else (30, 0.85 if benchmark == "lsmdc" else 0.95)
    options = {
        "model": "mmt",
        "margin": 0.05,
        "learning_rate": 5e-5,
        "rate_decay": decay,
        "weight_decay": 0.0,
        "batch_size": 32,
        "epochs": 15 if benchmark == "lsmdc" else 50,
        "rounds": MMT_ROUNDS[benchmark],
        "keep_best": False,
        "text_clusters": 28,
        "text_ghosts": 0,
        "max_tokens": tokens,
        "video_tokens": tokens,
    }
    return Recipe(options={**PAPER, **options})


def _ts2net(benchmark: str) -> Recipe:
    options = {
        "model": "ts2net",
        "loss": "infonce",
        "batch_size": 128,
        "epochs": 5,
        "rounds": TS2NET_ROUNDS[benchmark],
        "optimizer": "bert-adam",
        "schedule": "cosine",
        "learning_rate": 1e-4,
        "backbone_rate": 1e-7,
        "weight_decay": 0.2,
        "clip_norm": 1.0,
        "max_tokens": 32,
        "top_k": 3,
        "gated": False,
        "qb_norm": False,
    }
    return Recipe(options=options)


def _recipes(benchmark: str) -> dict[str, Recipe]:
    plain = _expert_models(benchmark) | ({"mmt": _mmt(benchmark)} if benchmark in MMT_ROUNDS else {})
    taught = {f"tt-{name}": replace(recipe, teachers=TEACHERS) for name, recipe in plain.items()}
    if benchmark in ("msrvtt", "msvd"):
        taught["tt-ce+"] = replace(taught["tt-ce+"], options={**plain["ce+"].options, "denoise": DENOISED_AT})
    return plain | taught | ({"ts2net": _ts2net(benchmark)} if benchmark in TS2NET_ROUNDS else {})


RECIPES = {f"{benchmark}/{name}": recipe for benchmark in SETTINGS for name, recipe in _recipes(benchmark).items()}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        benchmark = name.partition("/")[0]
        choices = (
            f"For {benchmark}, use one of: {', '.join(f'{benchmark}/{model}' for model in _recipes(benchmark))}"
            if benchmark in SETTINGS
            else f"Use BENCHMARK/MODEL, such as msrvtt/tt-ce+, with one of: {', '.join(SETTINGS)}"
        )
        raise InputError(f"There is no recipe {name!r}. {choices}.")
    return RECIPES[name]
