"""Small tokenizers of RoBERTa's and XLM-R's kinds, the same for the same texts."""

import json
import math
import struct
from collections import Counter

from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import RobertaTokenizer, XLMRobertaTokenizer

FIRST_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]
LONGEST_PIECE = 6


def tiny_tokenizer(kind, texts, size=400, **settings):
    """Trains a "bpe" or "unigram" tokenizer of about `size` tokens, of which <mask> is the last."""
    return {"bpe": train_bpe, "unigram": train_unigram}[kind](list(texts), size - 1, settings)


def train_bpe(texts, size, settings):
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=FIRST_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    trained.train_from_iterator(texts, trainer)
    model = json.loads(trained.to_str())["model"]
    vocab = model["vocab"] | {"<mask>": len(model["vocab"])}
    return RobertaTokenizer(vocab, [tuple(merge) for merge in model["merges"]], **settings)


def train_unigram(texts, size, settings):
    """Takes the commonest parts of words, since the library's trainer differs from run to run."""
    words = Counter("▁" + word for text in texts for word in text.split())
    counts = Counter()
    for word, count in words.items():
        for begin in range(len(word)):
            for end in range(begin + 1, min(begin + LONGEST_PIECE, len(word)) + 1):
                counts[word[begin:end]] += count
    usable = counts.keys() - {*FIRST_TOKENS, "<mask>"}
    pieces = sorted(usable, key=lambda piece: (len(piece) > 1, -counts[piece], piece))
    total = counts.total()

    def score(piece):
        """SentencePiece keeps its scores in single precision."""
        return struct.unpack("f", struct.pack("f", math.log(counts[piece] / total)))[0]

    vocab = [(token, 0.0) for token in FIRST_TOKENS]
    vocab += [(piece, score(piece)) for piece in pieces[: size - len(vocab)]]
    return XLMRobertaTokenizer([*vocab, ("<mask>", 0.0)], **settings)
