"""The spectrograms of Whisper and AST, for a whole batch on the model's device. They equal their extractors' own."""

from typing import Any

import torch
from torch import Tensor
from transformers.audio_utils import mel_filter_bank

# Kaldi's filter bank, as AST was trained on it.
FRAME, HOP, FFT = 400, 160, 512
PREEMPHASIS = 0.97
LOWEST_HERTZ = 20


def whisper_spectrogram(sound: Tensor, extractor: Any) -> Tensor:
    """(B, samples) of sound in [-1, 1] to (B, mels, T), after padding to 30 s."""
    sound = torch.nn.functional.pad(sound, (0, extractor.n_samples - sound.shape[1]))
    window = torch.hann_window(extractor.n_fft, device=sound.device)
    spectrum = torch.stft(sound, extractor.n_fft, extractor.hop_length, window=window, return_complex=True)
    levels = _mel_power(spectrum.mT[:, :-1], extractor.mel_filters).clamp(min=1e-10).log10()
    levels = torch.maximum(levels, levels.amax(dim=(1, 2), keepdim=True) - 8)  # 80 dB below the window's peak.
    return ((levels + 4) / 4).mT.contiguous()


def ast_spectrogram(sound: Tensor, lengths: Tensor, extractor: Any) -> Tensor:
    """(B, samples) of sound in [-1, 1], of which the first (B,) `lengths` are real, to (B, T, mels)."""
    count, rate = extractor.max_length, extractor.sampling_rate
    sound = torch.nn.functional.pad(sound, (0, FRAME + (count - 1) * HOP - sound.shape[1]))
    frames = sound.unfold(1, FRAME, HOP).double()  # (B, T, FRAME). Quiet bands lie below float32's rounding.
    frames = frames - frames.mean(dim=2, keepdim=True)
    frames = frames - PREEMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], dim=2)
    spectrum = torch.fft.rfft(
        frames * torch.hann_window(FRAME, periodic=False, dtype=frames.dtype, device=sound.device), FFT
    )
    shape = {"mel_scale": "kaldi", "triangularize_in_mel_space": True}
    filters = mel_filter_bank(FFT // 2 + 1, extractor.num_mel_bins, LOWEST_HERTZ, rate // 2, rate, **shape)
    levels = _mel_power(spectrum, filters).clamp(min=torch.finfo(torch.float32).eps).log()
    ends = FRAME + HOP * torch.arange(count, device=sound.device)
    levels = levels.masked_fill((ends > lengths[:, None])[..., None], 0)
    return (levels - extractor.mean) / (2 * extractor.std) if extractor.do_normalize else levels


def _mel_power(spectrum: Tensor, filters: Any) -> Tensor:
    """A complex (B, T, frequencies) spectrum to (B, T, mels)."""
    power = (spectrum.real.square() + spectrum.imag.square()).float()
    return power @ torch.from_numpy(filters).to(power.device, torch.float32)
