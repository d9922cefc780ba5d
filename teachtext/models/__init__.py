"""The models. Each is a `Model` in a file of its own, which owns its options, its inputs and its checks."""

from teachtext.base.plugins import Registry

ZERO_SHOT = "zero-shot"  # The baseline of `evaluate`, as papers report it.
UNTRAINED = "weighted-frames"  # A dataset's own scorer: the one of plain search.
MODELS = Registry(
    kind="model",
    group="teachtext.models",
    base="teachtext.models.base:Model",
    built_in={
        "aligned": "teachtext.models.aligned:Aligned",
        "matched": "teachtext.models.matched:Matched",
        "moee": "teachtext.models.moee:MixtureOfExperts",
        "ce": "teachtext.models.ce:CollaborativeExperts",
        "ce+": "teachtext.models.ce:CollaborativeExperts",
        "mmt": "teachtext.models.mmt:MultiModalTransformer",
        "ts2net": "teachtext.models.ts2net.model:TS2Net",
        ZERO_SHOT: "teachtext.models.zero_shot:ZeroShot",
        UNTRAINED: "teachtext.models.weighted_frames:WeightedFrames",
    },
)
DEFAULTS = ("ts2net", "aligned", "ce+")  # Without --model, the first of these that suits the features.
STUDENT_DEFAULTS = ("ts2net", "aligned", "matched", "ce+")
