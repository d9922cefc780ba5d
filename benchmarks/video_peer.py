"""The script that `extract` has to beat: decord and SigLIP's picture tower, at their best settings.

    python video_peer.py WEIGHTS OUTPUT PART PARTS FOLDER

It takes 8 frames of a short video, and one every 5 s of a long one. Each of the PARTS has a GPU of its own.
With "none" for WEIGHTS, it only decodes.
"""

import math
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

SIDE = 224
GPU = torch.cuda.is_available()
if GPU:
    DTYPE, BATCH = torch.float16, 256
else:
    DTYPE, BATCH = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32, 8


class Videos(Dataset):
    def __init__(self, paths, threads):
        self.paths, self.threads = paths, threads

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, position):
        import decord  # After torch, as decord asks.

        reader = decord.VideoReader(str(self.paths[position]), width=SIDE, height=SIDE, num_threads=self.threads)
        count = max(8, math.ceil(len(reader) / reader.get_avg_fps() / 5))
        indices = ((np.arange(count) + 0.5) * len(reader) / count).astype(int)
        return torch.from_numpy(reader.get_batch(indices).asnumpy())


def load_model(weights, device):
    from transformers import SiglipVisionModel

    return SiglipVisionModel.from_pretrained(weights, dtype=DTYPE).to(device)


@torch.inference_mode()
def encode(model, frames):
    pixels = frames.permute(0, 3, 1, 2).to(DTYPE) / 127.5 - 1
    return torch.cat([model(pixel_values=batch).pooler_output for batch in pixels.split(BATCH)])


def main(weights, output, part, parts, folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())[int(part) :: int(parts)]
    device, cores = f"cuda:{part}" if GPU else "cpu", max(1, len(os.sched_getaffinity(0)) // int(parts))
    # On a CPU the encoder needs every core, so decoding takes turns with it.
    workers = min(cores, len(paths)) if GPU or weights == "none" else 0
    videos = Videos(paths, threads=cores // max(1, workers))
    loader = iter(DataLoader(videos, batch_size=None, num_workers=workers, pin_memory=GPU))
    model = None if weights == "none" else load_model(weights, device)
    rows, held = [], []
    for number, frames in enumerate(loader, 1):
        held.append(frames.to(device, non_blocking=True))
        if sum(map(len, held)) >= BATCH or number == len(paths):
            batch, held = torch.cat(held), []
            rows.append(encode(model, batch) if model else batch[:, 0, 0].clone())
    np.save(output, torch.cat(rows).half().cpu().numpy())


if __name__ == "__main__":
    multiprocessing.set_start_method("fork")  # Or each worker would import torch again.
    main(*sys.argv[1:])
