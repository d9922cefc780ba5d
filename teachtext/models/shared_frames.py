"""The frames of clips that overlap, as the windows of a long video do, with each frame held and multiplied once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from teachtext.models.base import inner_products


@dataclass(frozen=True)
class SharedFrames:
    """Stands in an embedding for the (V, T, D) tensor `table[places]`, with those of its methods that search uses."""

    table: Tensor  # (N, D)
    places: Tensor  # (V, T)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.places.shape, self.table.shape[1]

    @property
    def device(self) -> torch.device:
        return self.table.device

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self.places.nbytes

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, clips: slice) -> SharedFrames:
        """Without a copy of the table, of which it keeps the stretch that these clips use."""
        places = self.places[clips]
        first, last = map(int, places.aminmax())
        return SharedFrames(self.table[first : last + 1], places - first)

    def split(self, size: int) -> Iterator[SharedFrames]:
        for places in self.places.split(size):
            used, positions = places.unique(return_inverse=True)
            yield SharedFrames(self.table[used], positions)

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        places = self.places.index_select(dim, index)
        return self.table.index_select(0, places.flatten()).unflatten(0, places.shape)

    def sum(self, dim: int) -> Tensor:
        assert dim == 1
        return embedding_bag(self.places, self.table, mode="sum")

    def to(self, device: torch.device) -> SharedFrames:
        return SharedFrames(self.table.to(device), self.places.to(device))


def shared(clips: Sequence[Tensor], owners: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """The table of some (V, T, D) tensors in main memory, and each one's places. `owners` has each clip's video.

    A video's frames that have the same bytes share a row, and its rows lie together.
    """
    places = [torch.empty(frames.shape[:2], dtype=torch.long) for frames in clips]
    table, width = bytearray(), clips[0].shape[2]
    count = 0
    for video in torch.cat(list(owners)).unique():
        rows: dict[bytes, int] = {}
        for frames, owner, own_places in zip(clips, owners, places, strict=True):
            own = owner == video
            found = [rows.setdefault(frame.tobytes(), count + len(rows)) for frame in frames[own].flatten(0, 1).numpy()]
            own_places[own] = torch.tensor(found, dtype=torch.long).view(-1, frames.shape[1])
        table += b"".join(rows)
        count += len(rows)
    return torch.frombuffer(table, dtype=clips[0].dtype).view(count, width), places


def frame_products(frames: Tensor | SharedFrames, vectors: Tensor) -> Tensor:
    """(V, T, Q), of (V, T, D) frames and (Q, D) vectors."""
    if isinstance(frames, SharedFrames):
        products = inner_products(frames.table, vectors).index_select(0, frames.places.flatten())
    else:
        products = inner_products(frames.flatten(0, 1), vectors)
    return products.unflatten(0, frames.shape[:2])
