"""A loss of one's own: teachtext train clips --name mine --loss my_lab.losses:Sigmoid --bias -3"""

from dataclasses import dataclass

from torch.nn.functional import softplus

from teachtext import Loss, option


@dataclass(frozen=True, kw_only=True)
class Sigmoid(Loss):
    """SigLIP's: each pair of a caption and a video is a question with a yes or no of its own."""

    bias: float = option(-5.0, "Added to every logit, since most pairs are false.")

    def __call__(self, batch):
        logits = batch.scale * batch.scores + self.bias
        true = softplus(-logits.diagonal()).sum()
        false = (softplus(logits) * batch.negatives).sum()
        return (true + false) / len(logits)
