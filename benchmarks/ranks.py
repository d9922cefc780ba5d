"""Ranks in both directions for MSR-VTT's full test split, beside sorting each row and column."""

import torch

from benchmarks.timing import median_seconds, report
from teachtext.base.devices import choose_device
from teachtext.evaluate.metrics import rank

VIDEOS, CAPTIONS_EACH = 2990, 20


def best_first(scores):
    """Each row's order. On a CPU, NumPy sorts several times as fast as torch."""
    return scores.argsort(dim=1, descending=True) if scores.is_cuda else torch.from_numpy((-scores).numpy().argsort())


def by_sorting(scores, video_of):
    videos = torch.arange(VIDEOS, device=scores.device)
    t2v = (best_first(scores) == video_of[:, None]).byte().argmax(dim=1)
    v2t = (video_of[best_first(scores.T.contiguous())] == videos[:, None]).byte().argmax(dim=1)
    return t2v.cpu() + 1, v2t.cpu() + 1


def main():
    device = choose_device()
    video_of = torch.arange(VIDEOS, device=device).repeat_interleave(CAPTIONS_EACH)
    scores = torch.randn(len(video_of), VIDEOS, generator=torch.Generator().manual_seed(0)).to(device)
    found = {}

    def sort():
        found["theirs"] = by_sorting(scores, video_of)

    def count():
        found["ours"] = rank(lambda rows, columns: scores[rows, columns], video_of, VIDEOS)

    repeats, warm_ups = (5, 1) if device.type == "cuda" else (1, 0)
    theirs, ours = median_seconds(sort, repeats, warm_ups), median_seconds(count, repeats, warm_ups)
    for ranks, other in zip(found["ours"], found["theirs"], strict=True):
        # Sorting breaks ties, where `rank` counts them half.
        torch.testing.assert_close(torch.as_tensor(ranks), other, atol=1, rtol=0, check_dtype=False, check_device=False)
    report(f"Ranks for {len(video_of)} x {VIDEOS} on {device}", "sorting", theirs, ours)


if __name__ == "__main__":
    main()
