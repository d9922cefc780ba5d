"""A TT-CE+ step at MSR-VTT's shape (262.7 M parameters, batch 64, 3 teachers), on random features."""

from itertools import count
from pathlib import Path

import click
import torch
from torch.nn.functional import huber_loss, normalize
from torch.utils.data import DataLoader

from benchmarks.plain_ce import PlainCE
from benchmarks.timing import median_seconds, report
from teachtext.base.checkpoints import Checkpoint
from teachtext.base.devices import choose_device, training_dtype
from teachtext.batches.inputs import Input, Inputs
from teachtext.batches.loader import Examples, Gallery, Queries
from teachtext.batches.tensors import Memory, Ragged
from teachtext.datasets.dataset import Clip, Video
from teachtext.models.embedded import Embedded
from teachtext.store.spec import Spec
from teachtext.train.config import Config
from teachtext.train.step import Step

VIDEOS, WIDTH = 1024, 768
AUTHORS_SECONDS = 0.0896
SPEC = Spec(family="random", version=1, modality="features", checkpoint=Checkpoint(location="", revision=""))
TEXT = Input(name="text", spec=SPEC, width=1600, max_rows=37, clusters=28, ghosts=1)
EXPERTS = (
    *(Input(name="mean", spec=SPEC, width=width) for width in (512, 512, 2048, 2048, 2208)),
    Input(name="audio", spec=SPEC, width=128, max_rows=29, clusters=8),
    Input(name="speech", spec=SPEC, width=300, max_rows=32, clusters=19),
)


def random_rows(source, memory):
    lengths = torch.randint(1, source.max_rows + 1, (VIDEOS,))
    values = torch.randn(int(lengths.sum()), source.width).half()
    return Ragged(memory.place(values), lengths.cumsum(0) - lengths, lengths, memory.device)


def random_teacher(model, device):
    def vectors():
        return normalize(torch.randn(VIDEOS, len(EXPERTS), WIDTH, device=device), dim=2).flatten(1)

    ones = torch.ones(VIDEOS, len(EXPERTS), device=device)
    return Embedded(model, (vectors() / len(EXPERTS), ones / len(EXPERTS)), (vectors(), ones), ones[:, 0].bool())


def max_margin(scores, margin):
    true = scores.diagonal()
    hinges = (margin + scores - true[:, None]).relu() + (margin + scores - true[None, :]).relu()
    return hinges[~torch.eye(len(scores), dtype=torch.bool, device=scores.device)].mean() / 2


def plain_stepper(plain, inputs, teachers, config, device):
    """Padded items from a DataLoader, teachers' stored embeddings, fused Adam, and bfloat16 where teachtext has it."""
    everything = torch.arange(VIDEOS, device=device)
    columns = [[part.cpu() for part in ragged.take(everything)] for ragged in inputs]
    columns += [[teacher.texts[0].cpu(), teacher.videos[0].cpu()] for teacher in teachers]
    items = [[(first[index], second[index]) for first, second in columns] for index in range(VIDEOS)]
    loader = DataLoader(items, batch_size=config.training.batch_size, shuffle=True)
    batches = (batch for _ in count() for batch in loader)
    optimizer = torch.optim.Adam(plain.parameters(), fused=True)

    def step():
        text, *rest = ([part.to(device) for part in pair] for pair in next(batches))
        with torch.autocast(device.type, torch.bfloat16, enabled=training_dtype(device) == torch.bfloat16):
            scores = plain.train()(text, rest[: len(EXPERTS)]).float()
        target = sum(texts @ videos.T for texts, videos in rest[len(EXPERTS) :]) / len(teachers)
        loss = max_margin(scores, config.loss.margin) + huber_loss(scores, target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


@click.command(help=__doc__)
@click.option("--device", default="auto")
@click.option("--steps", default=5)
@click.option("--optimizer", default="adamw", help="That of teachtext. The paper's recipe has radam.")
def main(device, steps, optimizer):
    torch.manual_seed(0)
    device = choose_device(device)
    options = {"model": "ce+", "width": WIDTH, "loss": "max-margin", "rescale": False, "optimizer": optimizer}
    config = Config.of(options, student=True)
    model = config.model(Inputs((TEXT,), EXPERTS), config.model_options).to(device)
    plain = PlainCE(model, WIDTH).to(device)
    text, *experts = inputs = [random_rows(source, Memory(device, Path())) for source in (TEXT, *EXPERTS)]
    index, teachers = torch.arange(VIDEOS, device=device), [random_teacher(model, device) for _ in range(3)]
    clips = [Clip(Video(str(number), str(number))) for number in range(VIDEOS)]
    examples = Examples(Gallery(clips, experts, index >= 0), Queries([text], index, index))
    with torch.no_grad():
        batch = text.take(index[:8]), examples.gallery.take(index[:8])
        scores = model.eval().score(model.encode_text([batch[0]]), model.encode_video(batch[1]))
        torch.testing.assert_close(scores, plain.eval()(*batch), atol=1e-4, rtol=0)

    warm_ups = 5 if device.type == "cuda" else 2
    theirs = median_seconds(plain_stepper(plain, inputs, teachers, config, device), steps, warm_ups)
    del plain
    step = Step(model, examples, teachers, config)
    step.optimizer.before(100, 100)
    batches = (torch.randperm(VIDEOS, device=device)[: config.training.batch_size] for _ in count())
    ours = median_seconds(lambda: step(next(batches)).item(), steps, warm_ups)
    report(f"TT-CE+ step with {optimizer} on {device}", "a plain implementation", theirs, ours)
    if device.type == "cuda":
        report("The same", "the authors' code on an H100", AUTHORS_SECONDS, ours)


if __name__ == "__main__":
    main()
