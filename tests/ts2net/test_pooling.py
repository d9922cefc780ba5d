import pytest
import torch
import transformers
from transformers.models.siglip.modeling_siglip import SiglipMultiheadAttentionPoolingHead

from teachtext.models.ts2net.pooling import last_token, pooled
from teachtext.models.ts2net.towers import blocks

SHAPE = {"hidden_size": 24, "num_attention_heads": 3, "intermediate_size": 16, "attn_implementation": "sdpa"}


def at_random(module, seed):
    """Biases and gains too, which start as constants."""
    torch.manual_seed(seed)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return module.double()


@pytest.mark.parametrize("seed", range(3))
def test_pooling_equals_siglips_own_head(seed):
    head = at_random(SiglipMultiheadAttentionPoolingHead(transformers.SiglipVisionConfig(**SHAPE)), seed)
    tokens = torch.randn(4, 7, 24).double()
    torch.testing.assert_close(pooled(head, tokens), head(tokens))


@pytest.mark.parametrize("seed", range(3))
def test_the_last_token_equals_the_whole_blocks_on_each_caption_alone(seed):
    (block,) = at_random(blocks("siglip", transformers.SiglipTextConfig(**SHAPE), 1), seed)
    tokens, lengths = torch.randn(3, 7, 24).double(), torch.tensor([7, 1, 4])
    expected = [block(own[None, :length], None)[0, -1] for own, length in zip(tokens, lengths, strict=True)]
    torch.testing.assert_close(last_token(block, tokens, torch.arange(7) < lengths[:, None]), torch.stack(expected))
