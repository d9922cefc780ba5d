"""The options of a training run. The command line builds its options and their help from this class."""

import math
from dataclasses import Field, dataclass, field, fields
from typing import Any, Self

from teachtext.base.errors import InputError

ZERO_SHOT, ALIGNED, TS2NET = "zero-shot", "aligned", "ts2net"
# Each model, with the defaults in which it differs from TrainConfig's.
MODELS: dict[str, dict[str, Any]] = {
    ALIGNED: {
        "epochs": 60,
        "learning_rate": 1e-4,
        "schedule": "decay",
        "rate_decay": 1.0,
        "weight_decay": 0.1,
        "scale": 100.0,
    },
    "moee": {},
    "ce": {},
    "ce+": {},
    "mmt": {"learning_rate": 5e-4, "width": 512},
    TS2NET: {"epochs": 5, "batch_size": 16, "learning_rate": 1e-4, "weight_decay": 0.2, "clip_norm": 1.0},
    ZERO_SHOT: {"qb_norm": False},
}
# Beside max-margin a distillation loss has weight 1, as in the paper. InfoNCE is far larger, and needs these.
DISTILL_WEIGHTS = {"huber": 300.0, "rank-k": 100.0, "pdist": 1000.0, "relational": 100.0, "kl": 18.0}
MIXTURES = ("moee", "ce", "ce+", "mmt")
# Options that matter only while another option has one of some values.
ONLY_WITH = {
    **dict.fromkeys(("text_clusters", "text_ghosts", "fuse", "standardize"), ("model", MIXTURES)),
    **dict.fromkeys(("expert_clusters", "expert_ghosts", "max_rows"), ("model", ("moee", "ce", "ce+"))),
    **dict.fromkeys(("layers", "video_tokens"), ("model", ("mmt",))),
    **dict.fromkeys(("shift", "selection", "matching", "gated", "top_k", "backbone_rate"), ("model", (TS2NET,))),
    **dict.fromkeys(("aggregate", "rescale"), ("distill_loss", ("huber", "rank-k", "pdist", "kl"))),
    "width": ("model", ("ce", "ce+", "mmt")),
    "max_tokens": ("model", (*MIXTURES, TS2NET)),
    "scale": ("model", (*MIXTURES, ALIGNED)),
    "margin": ("loss", ("max-margin",)),
    "rate_decay": ("schedule", ("decay",)),
    "temperature": ("distill_loss", ("kl",)),
    "rank_k": ("distill_loss", ("rank-k",)),
}
SEQUENCES = ("sound", "speech", "ocr")
"""The modalities that go through NetVLAD. Options that hold three numbers follow this order."""


def option(default: Any, help: str, **limits: Any) -> Any:
    """A field with its help text, and with `choices`, `least`, `above` or `most` as its limits.

    `student=True` marks what matters only where there are teachers.
    """
    return field(default=default, metadata={"help": help, **limits})


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """How to train. Which features to train on is chosen apart from this."""

    model: str = option("ce+", "The model.", choices=tuple(MODELS))
    seed: int = option(0, "Seed of the weights and the batches.", least=0, most=2**32 - 1)

    epochs: int = option(50, "Passes over the training videos.", least=1, most=10**6)
    rounds: int = option(1, "How many of each video's captions an epoch takes.", least=1, most=1000)
    batch_size: int = option(64, "Videos per step.", least=2)
    optimizer: str = option("adamw", "The optimiser.", choices=("adamw", "radam", "ranger", "bert-adam"))
    learning_rate: float = option(3e-3, "The optimiser's highest rate.", above=0)
    schedule: str = option(
        "cosine", "Warm up and follow a cosine, or shrink the rate by epoch.", choices=("cosine", "decay")
    )
    rate_decay: float = option(0.95, "Factor on the rate after each epoch. Implies --schedule decay.", above=0, most=1)
    weight_decay: float = option(1e-5, "Decoupled weight decay.", least=0)
    clip_norm: float = option(0.0, "Largest norm of the gradient; 0 sets no limit.", least=0)
    loss: str = option("infonce", "The ranking loss.", choices=("max-margin", "infonce"))
    margin: float = option(0.2, "Margin of max-margin.", least=0)
    scale: float = option(10.0, "Factor from scores to the logits of InfoNCE and KL.", above=0)
    keep_best: bool = option(True, "Keep the epoch that is best on validation data, and not the last.")
    qb_norm: bool = option(True, "Normalise scores by a bank of training captions, if validation data favours it.")

    width: int = option(768, "Width that the experts share in ce, ce+ and mmt.", least=1, most=16384)
    layers: int = option(4, "Transformer layers of mmt.", least=1, most=64)
    text_clusters: int = option(8, "NetVLAD clusters over a caption's tokens.", least=1, most=1024)
    text_ghosts: int = option(1, "Ghost clusters over a caption's tokens.", least=0, most=1024)
    max_tokens: int = option(128, "A caption keeps this many of its first tokens.", least=1)
    fuse: str = option("concat", "How several --text embeddings are joined.", choices=("concat", "mean"))
    expert_clusters: tuple[int, ...] = option(
        (8, 19, 43), "NetVLAD clusters over sound, speech and OCR.", least=1, most=1024
    )
    expert_ghosts: int = option(0, "Ghost clusters over sound, speech and OCR.", least=0, most=1024)
    max_rows: tuple[int, ...] = option(
        (0, 0, 0), "First rows kept of sound, speech and OCR; 0 spreads 128 evenly.", least=0
    )
    video_tokens: int = option(30, "Rows of each expert that mmt attends to.", least=1, most=1024)
    standardize: bool = option(True, "Give each input channel mean 0 and deviation 1 on the training data.")

    shift: bool = option(True, "ts2net: shift tokens between neighbouring frames.")
    selection: bool = option(True, "ts2net: select tokens, and pass them through the selection transformer.")
    matching: bool = option(True, "ts2net: weight frames by the query, in place of their mean.")
    gated: bool = option(True, "ts2net: bring the shift and the new layers in through gates that start at zero.")
    top_k: int = option(3, "ts2net: patches selected in each frame.", least=1)
    backbone_rate: float = option(1e-5, "ts2net: the highest rate of pretrained weights; 0 freezes them.", least=0)

    distill_loss: str = option(
        "huber",
        "How the student is held to its teachers.",
        choices=tuple(DISTILL_WEIGHTS),
        student=True,
    )
    distill_weight: float = option(300.0, "Weight of the distillation loss.", least=0, student=True)
    aggregate: str = option(
        "mean", "How the teachers' scores are joined.", choices=("mean", "min", "max"), student=True
    )
    rescale: bool = option(True, "Put each teacher's scores on one scale first.", student=True)
    temperature: float = option(3.0, "kl: divides the logits of student and teachers.", above=0, student=True)
    rank_k: int = option(10, "rank-k: how many of each caption's best videos count.", least=1, student=True)
    denoise: int = option(
        0, "Drop captions whose video the teachers rank worse than this; 0 drops none.", least=0, student=True
    )

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, _checked(spec, getattr(self, spec.name)))
        if self.model == TS2NET and not (self.backbone_rate or self.selection or (self.shift and self.gated)):
            raise InputError("With these options ts2net has nothing to train. Give a --backbone-rate above 0.")

    @property
    def learns(self) -> bool:
        return self.model != ZERO_SHOT

    @property
    def reads_captions(self) -> bool:
        """Whether training and validation data shape the run. They shape a zero-shot one through QB-Norm alone."""
        return self.learns or self.qb_norm

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Self:
        """Build from keyword options. None, or leaving one out, means the model's default."""
        known = [spec.name for spec in fields(cls)]
        if unknown := options.keys() - known:
            raise InputError(f"There is no training option {min(unknown)!r}. The options are: {', '.join(known)}.")
        given = {name: value for name, value in options.items() if value is not None}
        plain = cls(**given)
        weight = DISTILL_WEIGHTS[plain.distill_loss] if plain.loss == "infonce" else 1.0
        return cls(**{**MODELS[plain.model], "distill_weight": weight, **with_schedule(given)})


STUDENT_OPTIONS = tuple(spec.name for spec in fields(TrainConfig) if spec.metadata.get("student"))


def with_schedule(options: dict[str, Any]) -> dict[str, Any]:
    """Giving a rate's decay chooses the schedule that has one."""
    return {"schedule": "decay", **options} if "rate_decay" in options else options


def _checked(spec: Field, value: Any) -> Any:
    """The value in its field's type, if it is within the limits."""
    if not isinstance(spec.default, tuple):
        return _within(spec, value, type(spec.default))
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    if len(parts) not in (1, len(SEQUENCES)):
        raise InputError(f"{flag(spec.name)} is {value!r}. Use one number, or one each for {', '.join(SEQUENCES)}.")
    numbers = [int(part) if isinstance(part, str) and part.strip().isdecimal() else part for part in parts]
    return tuple(_within(spec, number, int) for number in numbers * (len(SEQUENCES) // len(parts)))


def _within(spec: Field, value: Any, kind: type) -> Any:
    limits = spec.metadata
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        wanted = f"a value of type {kind.__name__}"
    elif value not in limits.get("choices", [value]):
        wanted = f"one of {', '.join(limits['choices'])}"
    elif value < limits.get("least", value):
        wanted = f"at least {limits['least']}"
    elif "above" in limits and value <= limits["above"]:
        wanted = f"more than {limits['above']}"
    elif value > limits.get("most", value):
        wanted = f"at most {limits['most']}"
    else:
        return value
    raise InputError(f"{flag(spec.name)} is {value!r}. Use {wanted}.")
