import json
from unittest.mock import MagicMock

import huggingface_hub
import pytest
import transformers
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from teachtext.base.checkpoints import Checkpoint, pin
from teachtext.base.errors import EncoderError
from teachtext.base.pretrained import Frozen
from tests import tiny


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_loading_a_model_downloads_no_kernel_even_if_its_configuration_names_one(key, tmp_path, monkeypatch):
    folder = tiny.tiny_siglip(tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    for part in (config, config["text_config"], config["vision_config"]):
        part[key] = "kernels-community/flash-attn2"
    (folder / "config.json").write_text(json.dumps(config))
    fetch = MagicMock(side_effect=AssertionError("a kernel was asked for"))
    for name in ("kernelize", "lazy_import_flash_attention"):
        monkeypatch.setattr(transformers.modeling_utils, name, fetch)
    model = Frozen(folder, "cpu", "float32").model
    assert not fetch.called
    assert model.config.vision_config._attn_implementation == "sdpa"


@pytest.mark.parametrize(("refusal", "cause"), [(GatedRepoError, "gated"), (RepositoryNotFoundError, "private")])
def test_a_model_that_needs_a_token_says_so(refusal, cause, tmp_path, monkeypatch):
    refuse = MagicMock(side_effect=refusal("401", response=MagicMock()))
    for name in ("snapshot_download", "hf_hub_download"):
        monkeypatch.setattr(huggingface_hub, name, refuse)
    with pytest.raises(EncoderError, match=f"{cause}.*HF_TOKEN"):
        pin("lab/model", tmp_path)
    with pytest.raises(EncoderError, match=f"{cause}.*HF_TOKEN"):
        Checkpoint(location="lab/model", revision="0" * 40, files=("config.json",)).folder(tmp_path)
