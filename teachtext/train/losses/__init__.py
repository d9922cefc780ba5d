"""The losses. Each is a callable with its options: a `Loss` ranks, and a `DistillLoss` follows teachers."""

from teachtext.base.plugins import Registry

LOSSES = Registry(
    kind="loss",
    group="teachtext.losses",
    base="teachtext.train.losses.base:Loss",
    built_in={
        "infonce": "teachtext.train.losses.ranking:InfoNCE",
        "max-margin": "teachtext.train.losses.ranking:MaxMargin",
    },
)
DISTILL_LOSSES = Registry(
    kind="distillation loss",
    group="teachtext.distill_losses",
    base="teachtext.train.losses.base:DistillLoss",
    built_in={
        "huber": "teachtext.train.losses.distillation:Huber",
        "rank-k": "teachtext.train.losses.distillation:RankK",
        "pdist": "teachtext.train.losses.distillation:Pdist",
        "kl": "teachtext.train.losses.distillation:KL",
        "match": "teachtext.train.losses.matching:Match",
        "relational": "teachtext.train.losses.relational:Relational",
    },
)
DEFAULT_LOSS, DEFAULT_DISTILL_LOSS = "infonce", "huber"
