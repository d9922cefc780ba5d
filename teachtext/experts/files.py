"""Encode a few files in this process, with no cache."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError
from teachtext.media.decoder_pool import Decoded, DecodeJob, decode_all
from teachtext.store.segment import Rows


def encode_files(paths: Sequence[Path], experts: Sequence[Any]) -> list[list[Rows]]:
    """For each expert, the rows of each file. A file that cannot be decoded is an error."""
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f"There is no file {missing[0]}. Check its path.")
    found: list[list[list[Rows]]] = [[[] for _ in paths] for _ in experts]
    batches: list[list[tuple]] = [[] for _ in experts]

    def encode(expert: int) -> None:
        if batches[expert]:
            positions, samples = zip(*batches[expert], strict=True)
            for position, rows in zip(positions, experts[expert].encode(samples), strict=True):
                found[expert][position].append(rows)
            batches[expert] = []

    jobs = [DecodeJob(path, [expert.request for expert in experts]) for path in paths]
    with closing(decode_all(jobs, os.cpu_count() or 1)) as messages:
        for position, message in messages:
            if isinstance(message, Decoded):
                batches[message.request].append((position, message.sample))
                if len(batches[message.request]) >= experts[message.request].batch_size:
                    encode(message.request)
            elif message.error:
                raise InputError(f"{paths[position]}: {message.error}.")
    for expert in range(len(experts)):
        encode(expert)
    return [list(map(expert.join, files)) for expert, files in zip(experts, found, strict=True)]
