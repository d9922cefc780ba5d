import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from teachtext.base.errors import InputError, LeakError
from teachtext.embeddings.tuned import training as tuning
from tests.synthetic import QUICK

FAST = {"epochs": 2, "learning_rate": 0.01, "batch_size": 4}


def test_perplexity_is_that_of_the_model_s_own_loss_whatever_the_padding(encoders):
    whole = transformers.AutoModelForCausalLM.from_pretrained(encoders.gpt2.removeprefix("hf:")).eval()
    captions = [[3, 4, 5, 6, 0], [7, 0], [3, 9, 0]]
    losses = [whole(torch.tensor([own]), labels=torch.tensor([own])).loss.item() * (len(own) - 1) for own in captions]
    assert tuning.perplexity(whole.transformer, captions) == pytest.approx(math.exp(sum(losses) / 7), rel=1e-4)


def test_a_tuned_gpt2_is_a_text_embedding_that_remembers_its_videos(workspace, clips, encoders, monkeypatch):
    clips.captions.write_text(
        clips.captions.read_text()
        .replace("yellow screen,train", "yellow screen,val")
        .replace("yellow,train", "yellow,val")
    )
    workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=encoders.dinov2, text=encoders.gpt2)
    given, tune = [], tuning.tune
    monkeypatch.setattr(tuning, "tune", lambda *own: given.append(own[1]) or tune(*own))
    result = workspace.tune_text("d", text=encoders.gpt2, **FAST)
    assert result["text"] == "gpt2-finetune"
    assert result["history"][result["best_epoch"]]["perplexity"] < result["history"][0]["perplexity"]
    assert workspace.tune_text("d", text=encoders.gpt2, **{**FAST, "epochs": np.int64(2)}) == result
    assert given == [
        sorted(text for own in ("red", "green", "blue") for text in (f"a {own} screen", f"it is all {own}"))
    ]
    assert workspace.extract("d")["features"]["text/gpt2-finetune"]["cached"] == 12
    workspace.train("d", name="run", text="gpt2-finetune", **QUICK)
    assert len(workspace.search("d", "a new sentence", run="run")) == 6

    data = workspace.datasets.load("d")
    for tested in ("red.mp4", "yellow.mp4"):
        videos = [own._replace(split="test" if own.name == tested else "train") for own in data.videos]
        workspace.datasets.save(replace(data, videos=videos))
        workspace.train("d", name=f"without-{tested}", text="gpt2-finetune", **QUICK)
        with pytest.raises(LeakError):
            workspace.evaluate(f"without-{tested}")

    for options, message in [
        ({"text": encoders.roberta}, "tunes a GPT-2"),
        ({"text": encoders.gpt2, "name": "roberta"}, "already names another"),
        ({"epochs": 0}, "--epochs is 0"),
        ({"learning_rate": "fast"}, "--learning-rate is 'fast'"),
        ({"text": 2}, "--text is 2"),
        ({"epoch": 1}, "no option 'epoch'"),
    ]:
        with pytest.raises(InputError, match=message):
            workspace.tune_text("d", **options)
