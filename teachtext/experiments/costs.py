"""What a run's text side costs a search: the time of one query, and the weights that it holds."""

import logging
import platform
import time
from contextlib import suppress
from dataclasses import asdict, dataclass

import torch

from teachtext.base.errors import EncoderError, StorageError
from teachtext.base.files import digest, read_record, write_record
from teachtext.retriever import Retriever

log = logging.getLogger(__name__)

QUERY = "a man in a kitchen shows how to cook pasta"
REPEATS = 15


@dataclass(frozen=True)
class Cost:
    query_ms: float
    megabytes: float


def cost_of(retriever: Retriever) -> Cost | None:
    """None if its text encoders cannot run here. Loading them is slow, so the cache keeps what a machine measured."""
    if not retriever.has_text_encoders:
        return None
    machine = [platform.node(), retriever.memory.device.type, torch.get_num_threads()]
    path = retriever.cache.root / "costs" / f"{digest([asdict(retriever.architecture), machine])}.json"
    with suppress(OSError, StorageError):
        return read_record(path, "cost", Cost, remedy="")
    try:
        cost = _measured(retriever)
    except EncoderError as error:
        log.warning("The query time of %s is not measured. %s", retriever.run, error)
        return None
    with suppress(OSError):  # The cache may be another user's.
        write_record(path, "cost", asdict(cost))
    return cost


def _measured(retriever: Retriever) -> Cost:
    """The fastest time, since the first query loads the encoders. On a busy machine, CPU time omits the waits."""
    seconds = []
    for _ in range(REPEATS):
        start, cpu_start = time.perf_counter(), time.process_time()
        retriever.encode_text(QUERY)[0].cpu()  # The copy waits for a GPU.
        seconds.append(min(time.perf_counter() - start, time.process_time() - cpu_start))
    return Cost(1000 * min(seconds), retriever.weight_bytes() / 1e6)
