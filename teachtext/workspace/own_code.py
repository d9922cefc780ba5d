"""Models and cached features for the user's own code."""

from typing import TYPE_CHECKING, Literal

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError
from teachtext.base.options import checked
from teachtext.batches.inputs import Inputs
from teachtext.datasets.dataset import Clip
from teachtext.models.features import Features
from teachtext.workspace.arguments import Names
from teachtext.workspace.base import Base, feature_names

if TYPE_CHECKING:
    from teachtext.batches.torch_dataset import FeatureDataset
    from teachtext.retriever import Retriever


class OwnCode(Base):
    @explain_gpu_memory()
    def retriever(self, name: str, *, device: str = "auto") -> Retriever:
        """A finished run's model or, for a dataset's name, the untrained scorer of its plain search."""
        from teachtext.experiments.evaluation import retriever_of
        from teachtext.retriever import Retriever

        if self.runs.has(name) or not self.datasets.has(name):
            return retriever_of(self.runs.finished(name), self.cache, self._memory(device))
        features = Features(name, self.datasets.pins(name), self.cache)
        return Retriever.untrained(features, self._memory(device)).with_bank(self._load(name))

    def torch_dataset(
        self,
        dataset: str,
        *,
        split: Literal["train", "val", "test"] = "train",
        text: Names = None,
        experts: Names = None,
        max_rows: int = 128,
    ) -> FeatureDataset:
        """An item for each caption of a split or, in a dataset without captions, for each video.

        It holds all the dataset's features unless some are named. An item keeps a caption's first `max_rows` rows,
        and as many of a video's, spread evenly.
        """
        import torch

        from teachtext.batches.loader import Loader
        from teachtext.batches.tensors import Memory
        from teachtext.batches.torch_dataset import FeatureDataset

        data, max_rows = self._load(dataset), checked("max_rows", max_rows, int, ge=1)
        features = Features(dataset, self.datasets.pins(dataset), self.cache)
        features = features.choose(feature_names(text, "text"), feature_names(experts, "experts"))
        text_names = features.chosen_texts or features.all_texts or features.pins.text
        expert_names = features.chosen_experts or features.all_experts or features.pins.experts
        inputs = Inputs(
            tuple(features.text(name, tokens=True, keep="first", max_rows=max_rows) for name in text_names),
            tuple(features.expert(name, tokens=True, keep="spread", max_rows=max_rows) for name in expert_names),
        )
        if not data.captions:
            clips = [Clip(video) for video in data.videos]
        elif split == "train":
            clips = data.training_clips()
        elif split == "val":
            clips = data.validation_clips()
        else:
            clips = data.clips(split)
        loader = Loader(self.cache, inputs, Memory(torch.device("cpu"), self.path), dataset)
        gallery, _ = loader.usable_gallery(clips if inputs.experts else [], "the torch dataset")
        if gallery is None:
            raise InputError(
                f"The {split} split of {dataset!r} has no video with features. See: teachtext status {dataset}"
            )
        return FeatureDataset(inputs, gallery, loader.queries(gallery.clips) if data.captions else None)
