"""Questions as transformers' run_qa.py handles them: windows, their labels, the best answer.

Its softmax over positions takes in the padding, so windows of different lengths never share a
batch here.
"""

import itertools
import json
import math
from dataclasses import dataclass

import torch

INPUTS = ["input_ids", "token_type_ids"]


@dataclass
class Question:
    """With the fields that transformers' SQuAD scorer reads."""

    qas_id: str
    question: str
    context: str
    answers: list  # As in a SQuAD file.


@dataclass
class Window:
    inputs: dict
    offsets: dict  # Of the context's characters, by the position of each of its tokens.
    start: int  # Of the first answer; that of [CLS] unless all of it is inside.
    end: int


def write_squad(path, questions, version):
    def entry(question):
        fields = {"id": question.qas_id, "question": question.question, "answers": question.answers}
        return fields if version == "1.1" else {**fields, "is_impossible": not question.answers}

    paragraphs = [{"context": each.context, "qas": [entry(each)]} for each in questions]
    content = {"version": version, "data": [{"title": "Test", "paragraphs": paragraphs}]}
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")


def answer_positions(offsets, answers):
    if answers:
        begin = answers[0]["answer_start"]
        end = begin + len(answers[0]["text"])
        starts = [position for position, span in offsets.items() if span[0] <= begin]
        ends = [position for position, span in offsets.items() if span[1] >= end]
        if starts and ends:
            # The tokens of one character all have its offsets.
            return starts[-1], max(starts[-1], ends[0])
    return 0, 0


def windows_of(tokenizer, question, max_length, doc_stride):
    encoded = tokenizer(
        question.question,
        question.context,
        truncation="only_second",
        max_length=max_length,
        stride=doc_stride,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    windows = []
    for row, spans in enumerate(encoded["offset_mapping"]):
        texts = encoded.sequence_ids(row)
        offsets = {position: span for position, span in enumerate(spans) if texts[position] == 1}
        inputs = {name: encoded[name][row] for name in INPUTS if name in encoded}
        windows.append(Window(inputs, offsets, *answer_positions(offsets, question.answers)))
    return windows


def run_model(model, windows):
    """The windows have one length."""
    names = windows[0].inputs
    return model(
        **{name: torch.tensor([window.inputs[name] for window in windows]) for name in names},
        start_positions=torch.tensor([window.start for window in windows]),
        end_positions=torch.tensor([window.end for window in windows]),
    )


def mean_loss(model, windows):
    def length(window):
        return len(window.inputs["input_ids"])

    groups = [list(group) for _, group in itertools.groupby(sorted(windows, key=length), length)]
    return sum(run_model(model, group).loss * len(group) for group in groups) / len(windows)


def best_answer(model, question, windows, max_answer_length, no_answer_threshold=math.inf):
    """Weighs every span, where run_qa.py pairs only the `n_best_size` best starts and ends."""
    spans, no_answer = [], math.inf
    for window in windows:
        output = run_model(model, [window])
        starts, ends = output.start_logits[0].tolist(), output.end_logits[0].tolist()
        no_answer = min(no_answer, starts[0] + ends[0])
        spans += [
            (starts[first] + ends[last], window.offsets[first][0], window.offsets[last][1])
            for first, last in itertools.combinations_with_replacement(window.offsets, 2)
            if last - first < max_answer_length
        ]
    score, begin, end = max(spans)
    return "" if no_answer - score > no_answer_threshold else question.context[begin:end]
