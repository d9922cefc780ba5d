"""Tiny seeded checkpoints of the real model classes, and small videos, all made offline."""

import json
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


def tiny_siglip(folder, **sizes):
    text = {**LAYERS, **TOKEN_IDS, "max_position_embeddings": 64, **sizes}
    config = transformers.SiglipConfig(text_config=text, vision_config=PATCHES | sizes)
    pictures = transformers.SiglipImageProcessorPil(size=SQUARE)
    return save(folder, transformers.SiglipModel, config, tokenizer("$A </s>"), pictures)


def tiny_clip(folder, **sizes):
    # CLIP reads an end token of 2 as a legacy mark, and then pools the highest token instead.
    text = {**LAYERS, **TOKEN_IDS, "eos_token_id": 0, **sizes}
    config = transformers.CLIPConfig(text_config=text, vision_config=PATCHES | sizes, projection_dim=16)
    pictures = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=SQUARE)
    return save(folder, transformers.CLIPModel, config, tokenizer("$A <s>"), pictures)


def tiny_videoprism(folder):
    depths = {"num_spatial_layers": 1, "num_temporal_layers": 1, "num_auxiliary_layers": 1}
    sizes = {name: size for name, size in LAYERS.items() if name != "num_hidden_layers"}
    video = {**sizes, **depths, "image_size": 32, "tubelet_size": [1, 8, 8]}
    config = transformers.VideoPrismConfig(text_config={**LAYERS, **TOKEN_IDS}, vision_config=video)
    return save(folder, transformers.VideoPrismClipModel, config, tokenizer())


def tiny_resnet(folder):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    pictures = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.875)
    return save(folder, transformers.ResNetModel, config, pictures)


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


def tiny_vjepa2(folder):
    predictor = {"pred_hidden_size": 32, "pred_num_attention_heads": 2, "pred_num_hidden_layers": 1}
    folder = save(folder, transformers.VJEPA2Model, transformers.VJEPA2Config(**PATCHES, **predictor, crop_size=32))
    # Written by hand, because the processor's class needs torchvision.
    settings = {"size": {"shortest_edge": 36}, "crop_size": SQUARE, "resample": 2}
    settings |= {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    (folder / "video_preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def tiny_whisper(folder):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    halves = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(d_model=32, **halves, **TOKEN_IDS, decoder_start_token_id=0, init_std=0.2)
    return save(folder, transformers.WhisperForConditionalGeneration, config, transformers.WhisperFeatureExtractor())


def tiny_transcriber(folder):
    """A Whisper that can write. After its words come the end, four more special tokens, and the timestamps."""
    words = tokenizer()
    words.add_special_tokens({"eos_token": "<|end|>"})
    end = words.eos_token_id
    tokens = {"eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": end + 1}
    config = transformers.AutoConfig.from_pretrained(tiny_whisper(folder), vocab_size=end + 8, **tokens)
    save(folder, transformers.WhisperForConditionalGeneration, config, words)
    generation = transformers.GenerationConfig(
        **tokens,
        is_multilingual=True,
        lang_to_id={"<|en|>": end + 2},
        task_to_id={"transcribe": end + 3},
        no_timestamps_token_id=end + 4,
        max_initial_timestamp_index=1,
    )
    generation.save_pretrained(folder)
    return folder


def tiny_ast(folder):
    config = transformers.ASTConfig(**LAYERS, frequency_stride=32, time_stride=32)
    return save(folder, transformers.ASTForAudioClassification, config, transformers.ASTFeatureExtractor())


def tiny_clap(folder):
    sound = {"hidden_size": 64, "patch_embeds_hidden_size": 8, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = transformers.ClapConfig(text_config={**LAYERS, **TOKEN_IDS}, audio_config=sound, projection_dim=16)
    return save(folder, transformers.ClapModel, config, transformers.ClapFeatureExtractor(truncation="rand_trunc"))


def tiny_openai_gpt(folder):
    config = transformers.OpenAIGPTConfig(n_embd=32, n_layer=2, n_head=2, vocab_size=len(VOCABULARY))
    return save(folder, transformers.OpenAIGPTLMHeadModel, config, tokenizer())


def tiny_gpt2(folder):
    config = transformers.GPT2Config(n_embd=32, n_layer=2, n_head=2, n_positions=256, **TOKEN_IDS)
    return save(folder, transformers.GPT2LMHeadModel, config, tokenizer())


def tiny_roberta(folder):
    config = transformers.RobertaConfig(**LAYERS, **TOKEN_IDS, max_position_embeddings=130)
    return save(folder, transformers.RobertaForMaskedLM, config, tokenizer("<s> $A </s>"))


def tiny_bert(folder):
    config = transformers.BertConfig(**LAYERS, **TOKEN_IDS, max_position_embeddings=128, initializer_range=0.2)
    return save(folder, transformers.BertModel, config, tokenizer("<s> $A </s>"))


def tiny_sentences(folder, pooling=None, steps=("Transformer", "Pooling", "Normalize"), transformer=tiny_roberta):
    """A checkpoint in the layout of sentence-transformers."""
    folder = transformer(folder)
    (folder / "modules.json").write_text(json.dumps([{"type": f"sentence_transformers.models.{s}"} for s in steps]))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling or {"pooling_mode": "mean"}))
    return folder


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
