"""Transcription on the CPU, beside faster-whisper in int8 with the same model. It needs espeak-ng to speak.

Both sides have their model loaded, detect the language and search greedily with timestamps.
teachtext also decodes the files and embeds each phrase. The peer is given the decoded sound, and its time is the
better of its plain and its batched pipeline.
"""

import re
import subprocess
import tempfile
from pathlib import Path

import click
import numpy as np
import torch
from ctranslate2.converters import TransformersConverter
from faster_whisper import BatchedInferencePipeline, WhisperModel

from benchmarks.timing import report, timed
from teachtext.embeddings.family import Context
from teachtext.evaluate.generic import generic_sentences
from teachtext.experts.files import encode_files
from teachtext.experts.registry import EXPERTS, load_expert
from teachtext.int8.converted import forbid_telemetry
from teachtext.media.decode import decode
from teachtext.media.requests import SoundRequest
from teachtext.store.cache import Cache

SENTENCES_PER_CLIP = 3
GREEDY = {"beam_size": 1, "temperature": 0, "condition_on_previous_text": False, "without_timestamps": False}


def speak(path, sentences):
    script = ". ".join(map(str.capitalize, sentences))
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "150", "-w", path, script], check=True)
    return path


def whole_sound(path):
    windows = decode(path, [SoundRequest(rate=16000, seconds=600)])
    return np.concatenate([sample.data for _, sample in windows]) / np.float32(32768)


def word_errors(heard, said):
    """How many words must be added, dropped or changed."""
    heard, said = words(heard), words(said)
    distances = list(range(len(said) + 1))
    for row, word in enumerate(heard, 1):
        above, distances = distances, [row]
        for column, wanted in enumerate(said):
            distances.append(min(above[column] + (word != wanted), above[column + 1] + 1, distances[-1] + 1))
    return distances[-1]


def words(text):
    return re.findall(r"[\w']+", text.lower())


def open_peer(checkpoint, folder):
    TransformersConverter(str(checkpoint), copy_files=["tokenizer.json"]).convert(str(folder), quantization="int8")
    return WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=torch.get_num_threads())


def compare(work, paths, scripts, expert, model):
    sounds = list(map(whole_sound, paths))

    def peer(pipeline):
        return [" ".join(part.text for part in pipeline.transcribe(sound, **GREEDY)[0]) for sound in sounds]

    theirs, their_texts = min(timed(lambda own=own: peer(own)) for own in (model, BatchedInferencePipeline(model)))
    ours, (found,) = timed(lambda: encode_files(paths, [expert]))
    our_texts = [" ".join(rows.words or []) for rows in found]
    if scripts:
        errors = [sum(map(word_errors, texts, scripts, strict=False)) for texts in (our_texts, their_texts)]
        print(f"  wrong words of {len(words(' '.join(scripts)))}: teachtext {errors[0]}, faster-whisper {errors[1]}")
    report(work, "faster-whisper in int8", theirs, ours)


@click.command(help=__doc__)
@click.option("--videos", type=Path, help="A folder of MP4 files with speech. Default: synthetic speech.")
@click.option("--count", default=8, help="How many clips. The synthetic ones are also heard as one recording.")
@click.option("--precision", default="auto", help="That of teachtext.")
def main(videos, count, precision):
    forbid_telemetry()  # The peer finds pauses with ONNX Runtime.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cache = Cache(folder / "cache")
        spec = EXPERTS.resolve("speech", Context(cache))
        expert = load_expert(spec, cache, "cpu", precision)
        model = open_peer(spec.checkpoint.folder(cache.fingerprints), folder / "peer")
        if videos:
            paths = sorted(videos.rglob("*.mp4"))[:count]
            compare(f"Speech in {len(paths)} videos", paths, None, expert, model)
            return
        sentences = generic_sentences()[::7][: count * SENTENCES_PER_CLIP]
        scripts = [sentences[start::count] for start in range(count)]
        clips = [speak(folder / f"{number}.wav", script) for number, script in enumerate(scripts)]
        compare(f"Speech in {count} short clips", clips, list(map(" ".join, scripts)), expert, model)
        recording = speak(folder / "recording.wav", sentences)
        compare(
            f"Speech in a recording of {len(sentences)} sentences", [recording], [" ".join(sentences)], expert, model
        )


if __name__ == "__main__":
    main()
