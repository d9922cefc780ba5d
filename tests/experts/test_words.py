"""The experts that find words: in speech and on screen."""

import shutil
import subprocess
import sys
import wave
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from teachtext.base.errors import EncoderError
from teachtext.datasets.catalog import Pins
from teachtext.embeddings.registry import load_text_encoder
from teachtext.experts.files import encode_files
from teachtext.experts.ocr import OcrExpert, pin_ocr
from teachtext.experts.registry import load_expert
from teachtext.media.decode import decode
from teachtext.media.requests import Sample, SoundRequest
from teachtext.pipeline.pins import choose_pins
from teachtext.store.cache import Cache
from tests import tiny
from tests.embeddings.agreement import PRECISION, assert_agree, cuda, resolve_expert, resolve_text
from tests.media.files import picture, tones, write

RATE = 16000


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return Cache(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=cuda)])
def speech(request, cache):
    return load_expert(resolve_expert("speech", 8, cache), cache, request.param, PRECISION)


def samples_of(path, expert):
    return [sample for _, sample in decode(path, [expert.request])]


def melody(seconds):
    """Plucked notes with overtones, over a beat."""
    random, time = np.random.default_rng(0), np.arange(RATE // 4) / RATE
    notes = []
    for step, pitch in enumerate(220 * 2 ** (random.choice([0, 2, 4, 7, 9, 12], 4 * seconds) / 12)):
        note = sum(np.sin(2 * np.pi * pitch * overtone * time) / overtone for overtone in (1, 2, 3, 4))
        notes.append(note * np.exp(-6 * time) + step % 2 * random.normal(size=len(time)) * np.exp(-40 * time))
    return (5000 * np.concatenate(notes)).astype(np.int16)


@pytest.mark.pretrained
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_spoken_words_give_those_words_at_their_time(speech, cache, tmp_path):
    sentence = "The dog is running in the garden with a red ball."
    subprocess.run(["espeak-ng", "-s", "140", "-w", tmp_path / "words.wav", sentence], check=True)
    with wave.open(str(tmp_path / "words.wav")) as file:
        sound, rate = np.frombuffer(file.readframes(file.getnframes()), np.int16), file.getframerate()
    (spoken,) = samples_of(write(tmp_path / "clip.mkv", sound=sound, rate=rate, sound_start=50), speech)
    ((line,),) = speech.read([spoken])
    assert line.text == sentence
    music, rows = speech.encode([Sample(0.0, melody(5)), spoken])
    assert not len(music.values)
    assert 44 <= rows.spans[0, 0] < rows.times.item() < rows.spans[0, 1] < 55
    assert rows.words == [sentence]
    assert_agree(rows.values, load_text_encoder(resolve_text("multilingual", None, cache), cache).encode([sentence])[0])


@pytest.mark.pretrained
def test_music_tones_and_noise_give_no_words(speech):
    noise = np.random.default_rng(0).normal(0, 3000, 10 * RATE).astype(np.int16)
    assert speech.read([Sample(0.0, sound) for sound in (melody(25), tones(4, RATE), noise)]) == [[], [], []]


@pytest.mark.pretrained
def test_descriptions_of_sounds_and_words_after_the_sound_are_dropped(speech):
    written = "<|0.00|> [Applause]<|1.00|><|1.00|> Hello (laughs)<|3.00|><|3.00|> Music<|4.00|><|5.00|> Thanks<|7.00|>"
    tokens = speech.tokenizer.encode(written, add_special_tokens=False)
    assert list(speech._phrases(tokens, Sample(25.0, tones(5, RATE)))) == [(27.0, 26.0, 28.0, "Hello")]


def slide(number):
    """Two lines of print in the second half of the clip."""
    image = Image.fromarray(picture(number)[:32]).resize((480, 270))
    if number >= 5:
        ImageDraw.Draw(image).text((40, 80), "Fresh bread\nevery morning", "white", ImageFont.load_default(48))
    return np.asarray(image)


@pytest.fixture
def ocr_spec(cache, tmp_path):
    pytest.importorskip("rapidocr")
    return OcrExpert.make_spec(
        pin_ocr(cache), resolve_text(f"hf:{tiny.tiny_sentences(tmp_path / 'text')}", None, cache), frames=2
    )


def test_version_1_of_ocr_gives_one_row_for_a_frame_and_no_words(ocr_spec, cache, tmp_path):
    expert = load_expert(replace(ocr_spec, version=1), cache)
    samples = samples_of(write(tmp_path / "clip.mp4", frames=range(10), draw=slide), expert)
    blank, rows = expert.encode(samples)
    assert not len(blank.values)
    assert rows.times == pytest.approx([0.28])
    assert (rows.spans, rows.words) == (None, None)
    assert_agree(rows.values, load_text_encoder(ocr_spec.base, cache).encode(["Fresh bread every morning"])[0])


def test_each_printed_line_is_one_row_while_it_stays_and_is_read_once(ocr_spec, cache, tmp_path):
    def screen(number):
        lines = ["Fresh bread", ["", "error 404", "error 405", "error 404"][number // 5]]
        image = Image.new("RGB", (320, 96))
        ImageDraw.Draw(image).text((20, 20), "\n".join(lines), "white", ImageFont.load_default(16))
        return np.asarray(image)

    expert = load_expert(replace(ocr_spec, settings={"frames": 20}), cache)
    expert.engine, expert.embedding = Mock(wraps=expert.engine), Mock(wraps=expert.embedding)
    ((rows,),) = encode_files([write(tmp_path / "clip.mp4", frames=range(20), draw=screen)], [expert])
    assert rows.words == ["Fresh bread", "error 404", "error 405", "error 404"]
    assert rows.times == pytest.approx([0, 0.2, 0.4, 0.6])
    assert rows.spans == pytest.approx(np.array([[0, 0.8], [0.2, 0.4], [0.4, 0.6], [0.6, 0.8]]), abs=0.041)
    assert_agree(rows.values, np.concatenate(load_text_encoder(ocr_spec.base, cache).encode(rows.words)))
    assert expert.engine.call_count <= 4
    assert sum(len(call.args[0]) for call in expert.embedding.encode.call_args_list) == 3


def test_a_pin_without_words_stands_until_it_is_named_or_refreshed(ocr_spec, cache, monkeypatch):
    monkeypatch.setattr(OcrExpert, "embedding_spec", lambda context: ocr_spec.base)
    before = Pins({"ocr": replace(ocr_spec, version=1)}, {})

    def version(experts=(), refresh=False):
        pins = choose_pins(before, None, cache, experts=experts, text=(), frames=None, refresh=refresh)
        return pins.experts["ocr"].version

    assert (version(), version(experts=["ocr"]), version(refresh=True)) == (1, 2, 2)


def test_windows_end_at_a_pause_and_lose_no_sound(tmp_path):
    sound = np.random.default_rng(0).normal(0, 3000, 10 * RATE).astype(np.int16)
    for pause in (3.0, 6.5):
        sound[int((pause - 0.1) * RATE) : int((pause + 0.1) * RATE)] = 0
    with wave.open(str(tmp_path / "sound.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(sound.tobytes())
    windows = [own for _, own in decode(tmp_path / "sound.wav", [SoundRequest(rate=RATE, seconds=4, pause_within=2)])]
    assert [window.time for window in windows] == pytest.approx([0, 3.0, 6.5], abs=0.01)
    assert np.array_equal(np.concatenate([window.data for window in windows]), sound)


def test_other_ocr_models_than_the_pinned_ones_are_refused(ocr_spec, cache):
    with pytest.raises(EncoderError, match="models have changed"):
        load_expert(replace(ocr_spec, checkpoint=replace(ocr_spec.checkpoint, revision="older")), cache)


def test_ocr_without_its_extra_says_what_to_install(cache, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(EncoderError, match=r"pip install 'teachtext\[ocr\]'"):
        resolve_expert("ocr", 8, cache)
