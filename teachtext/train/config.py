"""A run's options: those of the loop, and those that its model and its losses own. They share one set of names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from teachtext.base.errors import InputError
from teachtext.base.options import flag, option, pick, settable
from teachtext.batches.inputs import Inputs
from teachtext.models import MODELS
from teachtext.models.base import Model
from teachtext.train.components import COMPONENTS
from teachtext.train.losses import DEFAULT_DISTILL_LOSS, DEFAULT_LOSS, DISTILL_LOSSES, LOSSES
from teachtext.train.losses.base import DistillLoss, Loss


@dataclass(frozen=True, kw_only=True)
class Training:
    """The options of every run."""

    seed: int = option(0, "Seed of the weights and the batches.", ge=0, le=2**32 - 1)
    epochs: int = option(50, "Passes over the training videos.", ge=1, le=10**6)
    rounds: int = option(1, "How many of each video's captions an epoch takes.", ge=1, le=1000)
    batch_size: int = option(64, "Videos per step.", ge=2)
    optimizer: Literal["adamw", "radam", "ranger", "bert-adam"] = option("adamw", "The optimiser.")
    learning_rate: float = option(3e-3, "The optimiser's highest rate.", gt=0)
    schedule: Literal["cosine", "decay"] = option("cosine", "Warm up and follow a cosine, or shrink the rate by epoch.")
    rate_decay: float = option(0.95, "Factor on the rate after each epoch. Implies --schedule decay.", gt=0, le=1)
    weight_decay: float = option(1e-5, "Decoupled weight decay.", ge=0)
    clip_norm: float = option(0.0, "Largest norm of the gradient; 0 sets no limit.", ge=0)
    keep_best: bool = option(True, "Keep the epoch that is best on validation data, and not the last.")
    qb_norm: bool = option(True, "Lower hubs by a bank of training captions. Giving it implies --hubs qb-norm.")
    hubs: Literal["neighbours", "qb-norm"] = option("neighbours", "How hubs are lowered.")
    train_on_val: bool = option(False, "Train on the validation split too, tune nothing, and keep the last epoch.")

    def unused(self) -> dict[str, str]:
        unused = {"keep_best": "with --train-on-val"} if self.train_on_val else {"train_on_val": "when it is off"}
        if self.schedule != "decay":
            unused["rate_decay"] = f"with --schedule {self.schedule}"
        return unused


@dataclass(frozen=True, kw_only=True)
class Teaching:
    """The options of every student."""

    distill_weight: float = option(
        None, "Weight of the distillation loss. Default: one that suits the two losses.", ge=0
    )
    denoise: int = option(0, "Drop captions whose video the teachers rank worse than this; 0 drops none.", ge=0)


@dataclass(frozen=True, kw_only=True)
class Config:
    """`names` holds the chosen "model", "loss" and, for a student, "distill_loss". Build one with `of`."""

    names: dict[str, str]
    model: type[Model]
    model_options: Model.Options
    training: Training
    loss: Loss
    teaching: Teaching | None = None
    distill_loss: DistillLoss | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any], student: bool = False) -> Self:
        """From values by name, which must include "model". What they leave out takes the model's default."""
        model = MODELS.stored(options["model"])
        values = {
            "loss": DEFAULT_LOSS,
            "distill_loss": DEFAULT_DISTILL_LOSS,
            **model.defaults,
            **with_schedule(options),
        }
        loss = pick(LOSSES.stored(values["loss"]), values)
        teaching = distill_loss = None
        if student:
            distill_loss = pick(DISTILL_LOSSES.stored(values["distill_loss"]), values)
            teaching = pick(Teaching, {"distill_weight": loss.weight_beside or distill_loss.weight, **values})
        return cls(
            names={name: values[name] for name in COMPONENTS if student or name != "distill_loss"},
            model=model,
            model_options=pick(model.Options, values),
            training=pick(Training, values),
            loss=loss,
            teaching=teaching,
            distill_loss=distill_loss,
        )

    def values(self) -> dict[str, Any]:
        """Every option that a user could set, by name."""
        values: dict[str, Any] = dict(self.names)
        for part in (self.training, self.model_options, self.loss, self.teaching, self.distill_loss):
            if part is None:
                continue
            for name in settable(type(part)):
                if name in values:
                    raise InputError(f"Two parts of this run have the option {flag(name)}. Rename it in your own.")
                values[name] = getattr(part, name)
        return values

    def unused(self, inputs: Inputs) -> dict[str, str]:
        """The options that change nothing for a model with these inputs, each with the reason."""
        unused = {} if self.training.qb_norm else {"hubs": "with --no-qb-norm"}
        if not self.model.learns:
            names = self.values().keys() - {"model", "seed", "qb_norm", "hubs"}
            return unused | dict.fromkeys(names, f"with --model {self.names['model']}")
        unused |= self.model_options.unused(inputs) | self.loss.unused() | self.training.unused()
        if not any(loss and loss.uses_scale for loss in (self.loss, self.distill_loss)):
            unused["scale"] = f"with --loss {self.names['loss']}"
        if self.teaching and self.distill_loss and not self.teaching.denoise:
            unused |= self.distill_loss.unused()
        return unused

    def used(self, inputs: Inputs) -> dict[str, Any]:
        """The values that decide the weights. They are what a run stores, and what tells it from another."""
        unused = self.unused(inputs)
        return {name: value for name, value in self.values().items() if name not in unused}


def with_schedule(options: Mapping[str, Any]) -> dict[str, Any]:
    """Giving a rate's decay chooses the schedule that has one."""
    return {"schedule": "decay", **options} if "rate_decay" in options else dict(options)
