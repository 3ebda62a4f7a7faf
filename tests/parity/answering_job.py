"""Question answering on made-up SQuAD files, most of whose contexts need several windows."""

import random

from transformers import AutoModelForQuestionAnswering

from tests.parity.jobs import MAX_LENGTH, VOCABULARY, WORDS, TinyBertJob
from tests.parity.windows import Question, mean_loss, windows_of, write_squad

DOC_STRIDE = 6
MAX_ANSWER_LENGTH = 7
OPENERS, CLOSERS = ["w0", "W1", "w2s"], ["w3", "W4", "Café"]
# What the official scorer strips, and characters of two, three and four bytes.
FILLERS = [*WORDS[5:20], "The", "a", "an", "w8ss", "w9,", "(w10)", "w11-w12", "né", "中", "😀"]
GAPS = [" "] * 8 + ["  ", "\n", "\xa0"]


def make_question(number, generator, answerable):
    """An answer mostly runs from an opener to a closer; some begin or end earlier."""

    def words(least, most):
        chosen = generator.choices(FILLERS, k=generator.randint(least, most))
        return "".join(word + generator.choice(GAPS) for word in chosen)

    before, near, after = words(0, 20), words(1, 1), words(1, 20)
    question = " ".join(generator.choices(WORDS, k=generator.randint(1, 4))) + "?"
    marked = generator.choice(OPENERS) + " " + words(0, 2) + generator.choice(CLOSERS)
    exact = {"text": marked, "answer_start": len(before + near)}
    wider = {"text": near + marked, "answer_start": len(before)}
    shorter = {**exact, "text": marked.split()[0]}
    answers = generator.choice(
        [[exact], [exact], [exact, wider], [wider, exact], [wider], [shorter]]
    )
    if not answerable:
        answers = []
        marked = marked if generator.random() < 0.2 else generator.choice(FILLERS)
    return Question(f"q{number}", question, f"{before}{near}{marked} {after}", answers)


def make_questions(count, seed, version):
    generator = random.Random(seed)
    return [make_question(i, generator, version == "1.1" or i % 3 != 2) for i in range(count)]


class AnsweringJob(TinyBertJob):
    """Its samples are windows."""

    vocabulary = (*VOCABULARY, "the", "a", "an", "cafe", "中", *",()-?")

    def __init__(self, folder, *, version, rows=101, **settings):
        # The softmax over positions ignores the head's bias and the last norm's. Their gradients
        # are rounding alone, which Adam with its default eps would magnify to whole steps.
        settings = {"eps": 1e-4, **settings}
        super().__init__(
            folder, "question_answering", AutoModelForQuestionAnswering, {}, **settings
        )
        questions = make_questions(rows, 1, version)
        self.eval_questions = make_questions(53, 2, version)
        self.samples = [window for each in questions for window in self.windows(each)]
        self.eval_samples = [
            window for each in self.eval_questions for window in self.windows(each)
        ]
        self.eval_file = folder / "dev.json"
        write_squad(folder / "train.json", questions, version)
        write_squad(self.eval_file, self.eval_questions, version)
        self.config["data"] |= {
            "train": str(folder / "train.json"),
            "doc_stride": DOC_STRIDE,
            "max_question_length": 12,
            "max_answer_length": MAX_ANSWER_LENGTH,
        }

    def windows(self, question):
        return windows_of(self.tokenizer, question, MAX_LENGTH, DOC_STRIDE)

    def order_in_passes(self, batch):
        return sorted(range(len(batch)), key=lambda row: len(batch[row].inputs["input_ids"]))

    def loss(self, model, batch):
        return mean_loss(model, batch)
