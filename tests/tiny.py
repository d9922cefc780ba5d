"""Tiny seeded checkpoints of the real model classes, and small videos, all made offline."""

import string
from pathlib import Path

import av
import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WORDS = """
a an the and of in on is are with to at by from man woman person people child boy girl dog cat bird horse car ball
red green blue yellow black white orange purple pink grey square circle triangle video clip picture screen colour
moves runs walks plays talks sings cooks jumps left right up down small big fast slow hello world
"""
SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
PIECES = string.ascii_lowercase + string.digits + string.punctuation
VOCABULARY = list(dict.fromkeys([*SPECIAL.values(), *WORDS.split(), *PIECES, *(f"##{piece}" for piece in PIECES)]))
TOKEN_IDS = {"vocab_size": len(VOCABULARY), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
PATCHES = {**LAYERS, "image_size": 32, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}


def tokenizer(template="$A", **options):
    """Common words are one token each, and any other word is spelt out, so no two words look alike."""
    core = Tokenizer(models.WordPiece({piece: row for row, piece in enumerate(VOCABULARY)}, unk_token="<unk>"))
    core.normalizer = normalizers.BertNormalizer()
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    core.post_processor = processors.TemplateProcessing(single=template, special_tokens=[("<s>", 0), ("</s>", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **SPECIAL, **options)


def save(folder, model_class, config, *processors):
    """Save a seeded random model with its tokenizer or preprocessor, and leave the global seed alone."""
    transformers.logging.disable_progress_bar()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = model_class(config)
    for part in (model, *processors):
        part.save_pretrained(folder)
    return Path(folder)


def tiny_siglip(folder):
    text = {**LAYERS, **TOKEN_IDS, "max_position_embeddings": 64}
    config = transformers.SiglipConfig(text_config=text, vision_config=PATCHES)
    pictures = transformers.SiglipImageProcessorPil(size=SQUARE)
    return save(folder, transformers.SiglipModel, config, tokenizer("$A </s>"), pictures)


def tiny_dinov2(folder):
    pictures = transformers.BitImageProcessorPil(size={"shortest_edge": 36}, crop_size=SQUARE)
    return save(folder, transformers.Dinov2Model, transformers.Dinov2Config(**PATCHES), pictures)


def tiny_xclip(folder):
    mixer = {"mit_hidden_size": 32, "mit_intermediate_size": 64, "mit_num_attention_heads": 2, "num_frames": 8}
    config = transformers.XCLIPConfig(
        text_config={**LAYERS, **TOKEN_IDS},
        vision_config={**PATCHES, **mixer},
        projection_dim=32,
        prompt_layers=1,
        prompt_num_attention_heads=2,
    )
    pictures = transformers.VideoMAEImageProcessorPil(size={"shortest_edge": 32}, crop_size=SQUARE)
    return save(folder, transformers.XCLIPModel, config, tokenizer("<s> $A </s>"), pictures)


def tiny_gpt2(folder):
    config = transformers.GPT2Config(n_embd=32, n_layer=2, n_head=2, n_positions=256, **TOKEN_IDS)
    return save(folder, transformers.GPT2LMHeadModel, config, tokenizer())


def tiny_roberta(folder):
    config = transformers.RobertaConfig(**LAYERS, **TOKEN_IDS, max_position_embeddings=130)
    return save(folder, transformers.RobertaForMaskedLM, config, tokenizer("<s> $A </s>"))


def write_video(path, colour=(200, 30, 30), seconds=1.0):
    """A silent 64x48 H.264 clip of one colour, at 10 frames a second."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), colour, np.uint8), format="rgb24")
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream("libx264", rate=10, width=64, height=48, options={"threads": "1"})
        for index in range(max(1, round(seconds * 10))):
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
