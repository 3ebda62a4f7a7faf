"""BERT in PyTorch alone, doing no more work than Shoal's does, which transformers' BERT exceeds."""

import dataclasses
from typing import Any

import torch
from torch import nn
from torch.nn import functional

EPS = 1e-12


@dataclasses.dataclass
class Sizes:
    """BERT-base's by default, under the names of config.json."""

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__()
        hidden = sizes.hidden_size
        self.heads, self.dropout = sizes.num_attention_heads, dropout
        self.qkv = nn.Linear(hidden, 3 * hidden)
        self.mix = nn.Linear(hidden, hidden)
        self.mix_norm = nn.LayerNorm(hidden, EPS)
        self.up = nn.Linear(hidden, sizes.intermediate_size)
        self.down = nn.Linear(sizes.intermediate_size, hidden)
        self.down_norm = nn.LayerNorm(hidden, EPS)

    def forward(self, x: Any, mask: Any, wanted: Any) -> Any:
        """After attention, computes only the positions in `wanted`, or all if it is None."""
        qkv = self.qkv(x).unflatten(2, (3, self.heads, -1)).unbind(2)
        context = functional.scaled_dot_product_attention(
            *(part.transpose(1, 2) for part in qkv), attn_mask=mask, dropout_p=self.dropout
        )
        context = context.transpose(1, 2).flatten(2)
        if wanted is not None:
            index = wanted[:, :, None].expand(-1, -1, x.shape[2])
            x, context = x.gather(1, index), context.gather(1, index)
        x = self.mix_norm(x + functional.dropout(self.mix(context), self.dropout))
        y = self.down(functional.gelu(self.up(x)))
        return self.down_norm(x + functional.dropout(y, self.dropout))


class Bert(nn.Module):  # type: ignore[misc]
    """A classifier, or a masked language model if `classes` is None. Dropout is always on."""

    def __init__(self, sizes: Sizes, classes: int | None, dropout: float) -> None:
        super().__init__()
        hidden = sizes.hidden_size
        self.dropout = dropout
        self.word = nn.Embedding(sizes.vocab_size, hidden)
        self.position = nn.Embedding(sizes.max_position_embeddings, hidden)
        self.token_type = nn.Embedding(2, hidden)
        self.norm = nn.LayerNorm(hidden, EPS)
        self.layers = nn.ModuleList(Layer(sizes, dropout) for _ in range(sizes.num_hidden_layers))
        self.dense = nn.Linear(hidden, hidden)
        self.dense_norm = None if classes else nn.LayerNorm(hidden, EPS)
        self.decoder = nn.Linear(hidden, classes or sizes.vocab_size)
        if not classes:
            self.decoder.weight = self.word.weight
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.normal_(weight, std=0.02)

    def forward(self, ids: Any, wanted: Any, labels: Any, mask: Any = None) -> Any:
        """The mean loss at the positions in wanted, which has the shape of labels.

        Where there is padding, mask is [samples, 1, 1, length] and false on it.
        """
        x = self.word(ids) + (self.position.weight[: ids.shape[1]] + self.token_type.weight[0])
        x = functional.dropout(self.norm(x), self.dropout)
        for index, layer in enumerate(self.layers, 1):
            x = layer(x, mask, wanted if index == len(self.layers) else None)
        if self.dense_norm is None:
            x = functional.dropout(torch.tanh(self.dense(x)), self.dropout)
        else:
            x = self.dense_norm(functional.gelu(self.dense(x)))
        return functional.cross_entropy(self.decoder(x).flatten(0, 1), labels.flatten())
