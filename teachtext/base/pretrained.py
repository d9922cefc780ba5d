"""Load a transformers checkpoint as a frozen encoder. Planning imports this, so torch is imported late."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from teachtext.base.errors import EncoderError, some

log = logging.getLogger(__name__)

# By default transformers swaps layers for kernels that it downloads and runs, and a config.json may name one as its
# attention. With None, a model gets the best attention that torch itself has for it.
NO_DOWNLOADED_CODE = {"use_kernels": False, "attn_implementation": None}

_quieting = threading.RLock()


class Frozen:
    """A pretrained model on its device. `unused` names the submodules that the caller never runs.

    A model whose type is not among `bfloat16_types` runs in float32 in place of bfloat16.
    """

    def __init__(
        self,
        folder: Path,
        device: str,
        precision: str,
        unused: Sequence[str] = (),
        loader: str = "AutoModel",
        bfloat16_types: Sequence[str] = (),
    ) -> None:
        import torch
        from torch import nn
        from transformers.activations import NewGELUActivation
        from transformers.pytorch_utils import Conv1D

        from teachtext.base.devices import choose_device, encoder_dtype

        self.device = choose_device(device)
        self.dtype = encoder_dtype(self.device, precision)
        model, report = load(loader, folder, dtype=torch.float32, output_loading_info=True, **NO_DOWNLOADED_CODE)
        if missing := sorted(key for key in report["missing_keys"] if key.split(".")[0] not in unused):
            raise EncoderError(
                f"The checkpoint in {folder} lacks the weights {some(missing, 3)}, which would be random. "
                "Use a complete checkpoint."
            )
        if self.dtype == torch.bfloat16 and model.config.model_type not in bfloat16_types:
            log.info("A %s model runs in float32, since bfloat16 would change its values.", model.config.model_type)
            self.dtype = torch.float32
        for name in unused:
            setattr(model, name, None)
        # Only the products run in low precision. Norms and the residual stream stay in float32, for accuracy.
        for module in model.modules():
            if isinstance(module, nn.Linear | nn.Conv2d | nn.MultiheadAttention | Conv1D):
                module.to(self.dtype)
            for name, child in module.named_children():
                if isinstance(child, NewGELUActivation):  # The same formula, in one pass over memory in place of eight.
                    setattr(module, name, nn.GELU("tanh"))
        # The weights keep `requires_grad`. Without it, torch copies those of SigLIP's pooling head for every patch.
        self.model = model.eval().to(self.device)

    @contextmanager
    def running(self) -> Iterator[Any]:
        """The model, ready to be called."""
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        low_precision = torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
        # Not cuDNN's attention, which makes a plan for each new shape. Nearly every batch of text has one.
        attention = sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
        with torch.inference_mode(), low_precision, attention:
            yield self.model


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back transformers' reports and progress bars. Its settings are the process's, so threads take turns."""
    import transformers

    def hidden_bar(make_bar: Any, arguments: tuple, options: dict[str, Any]) -> Any:
        return make_bar(*arguments, **{**options, "disable": True})

    with _quieting:
        logger = logging.getLogger("transformers")
        level, hook = logger.level, transformers.logging.set_tqdm_hook(hidden_bar)
        logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            logger.setLevel(level)
            transformers.logging.set_tqdm_hook(hook)


def load(loader: str, folder: Path, **options: Any) -> Any:
    """Call `from_pretrained` of the named transformers class quietly, and explain a failure."""
    import transformers

    try:
        with quietly():
            return getattr(transformers, loader).from_pretrained(folder, trust_remote_code=False, **options)
    except MemoryError:
        raise
    except Exception as error:  # Each file format has its own error type.
        cause = " ".join(str(error).split())[:300]
        raise EncoderError(
            f"{loader} cannot load {folder} ({cause}). Save the model there with its tokenizer or preprocessor."
        ) from error


def load_tokenizer(folder: Path) -> Any:
    """The checkpoint's tokenizer. Without its files, transformers would make an empty one."""
    tokenizer = load("AutoTokenizer", folder)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise EncoderError(f"{folder} has no tokenizer files. Save the model's tokenizer there too.")
    return tokenizer
