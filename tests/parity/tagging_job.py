"""Token classification, with inputs built as transformers' run_ner.py builds them."""

import random

import torch
from transformers import AutoModelForTokenClassification

from tests.parity.jobs import WORDS, TinyBertJob

TAGS = ["O", "B-person", "I-person", "B-creative-work", "I-creative-work"]
IGNORED = -100


def make_sentences(count, seed):
    """Returns lists of words and of tags.

    A word mostly gives away its tag. Tags come in any order, so many entities begin with `I-`.
    """
    generator = random.Random(seed)

    def tagged_word():
        number = generator.randrange(30)
        word = WORDS[number] + generator.choice(["", "", "", "s", "ss", "-"])
        tag = TAGS[number % 5] if generator.random() < 0.85 else generator.choice(TAGS)
        return (word.upper() if generator.random() < 0.1 else word), tag

    sentences = [[tagged_word() for _ in range(generator.randint(1, 7))] for _ in range(count)]
    return [tuple(map(list, zip(*sentence, strict=True))) for sentence in sentences]


def encode_words(tokenizer, sentences):
    """Returns a padded batch, and for each sentence the position of each word's first piece."""
    inputs = tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
    firsts = [
        [inputs.word_ids(row).index(word) for word in range(len(words))]
        for row, words in enumerate(sentences)
    ]
    return inputs, firsts


def predict_tags(model, tokenizer, sentences):
    inputs, firsts = encode_words(tokenizer, sentences)
    choices = model(**inputs).logits.argmax(-1)
    return [
        [model.config.id2label[tag] for tag in row[positions].tolist()]
        for row, positions in zip(choices, firsts, strict=True)
    ]


class TaggingJob(TinyBertJob):
    positions = 64  # Every sentence fits, whatever the tokenizer.
    add_prefix_space = True

    def __init__(self, folder, *, rows=211, **settings):
        head = {"id2label": dict(enumerate(TAGS))}
        auto_class = AutoModelForTokenClassification
        super().__init__(folder, "token_classification", auto_class, head, **settings)
        self.samples, self.eval_samples = make_sentences(rows, seed=1), make_sentences(53, seed=2)
        train_file, self.eval_file = folder / "train.conll", folder / "dev.conll"
        for path, samples in [(train_file, self.samples), (self.eval_file, self.eval_samples)]:
            sentences = ["".join(map("{}\t{}\n".format, *sample)) for sample in samples]
            path.write_text("\n".join(sentences))
        self.config["data"] |= {"train": str(train_file), "max_length": self.positions}

    def loss(self, model, batch):
        inputs, firsts = encode_words(self.tokenizer, [words for words, _ in batch])
        labels = torch.full_like(inputs["input_ids"], IGNORED)
        for row, (_, tags) in enumerate(batch):
            labels[row, firsts[row]] = torch.tensor([TAGS.index(tag) for tag in tags])
        return model(**inputs, labels=labels).loss
