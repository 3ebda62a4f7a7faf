"""Predictions against transformers' on the export, and metrics against their usual libraries."""

import math
from itertools import chain

import pytest
import torch
from scipy import stats
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn
from transformers.data.metrics.squad_metrics import squad_evaluate

from tests.parity.answering_job import MAX_ANSWER_LENGTH, AnsweringJob
from tests.parity.jobs import encode
from tests.parity.pretraining_job import IGNORED, PretrainingJob, pad
from tests.parity.scoring import Scored
from tests.parity.table_jobs import NAMES, ClassificationJob, MultiLabelJob, RegressionJob
from tests.parity.tagging_job import TAGS, TaggingJob, predict_tags
from tests.parity.windows import best_answer

OUTPUT_TOLERANCE = 1e-5
TRAINING = {"steps": 150, "lr": 3e-3}


def logits_and_labels(scored):
    batch = encode(scored.tokenizer, scored.job.eval_samples)
    return scored.model(**batch).logits, batch["labels"]


def retrieval_metrics(library, actual, predicted, average):
    def score(function, average):
        return function(actual, predicted, average=average, zero_division=0)

    return {
        "accuracy": library.accuracy_score(actual, predicted),
        "precision": score(library.precision_score, average),
        "recall": score(library.recall_score, average),
        "f1": score(library.f1_score, average),
        "micro_f1": score(library.f1_score, "micro"),
        "macro_f1": score(library.f1_score, "macro"),
    }


def confusion_matrix(actual, predicted, names):
    counts = sklearn.confusion_matrix(list(actual), list(predicted), labels=names)
    assert (counts != counts.T).any(), "the orientation would not show"
    return {"rows": "actual", "columns": "predicted", "classes": names, "counts": counts.tolist()}


def assert_scores(predictions, names, probabilities):
    assert [line["scores"] for line in predictions] == [
        pytest.approx(dict(zip(names, row, strict=True)), abs=OUTPUT_TOLERANCE)
        for row in probabilities.tolist()
    ]


@pytest.mark.parametrize(("classes", "average"), [(2, "binary"), (5, "macro")])
def test_classification(shoal, classes, average):
    job = ClassificationJob(shoal.folder, classes=classes, **TRAINING)
    scored = Scored(shoal, job)
    logits, actual = logits_and_labels(scored)
    predicted = logits.argmax(-1)

    predictions = scored.predictions()
    assert [line["label"] for line in predictions] == [job.names[i] for i in predicted]
    assert_scores(predictions, job.names, logits.softmax(-1))
    metrics = retrieval_metrics(sklearn, actual, predicted, average)
    metrics["matthews"] = sklearn.matthews_corrcoef(actual, predicted)
    named = [[job.names[i] for i in classes] for classes in (actual, predicted)]
    scored.assert_metrics(len(actual), metrics, confusion=confusion_matrix(*named, job.names))


def test_multi_label(shoal):
    scored = Scored(shoal, MultiLabelJob(shoal.folder, steps=400, lr=3e-3), "data.threshold=0.3")
    assert scored.model.config.problem_type == "multi_label_classification"
    logits, actual = logits_and_labels(scored)
    predicted = logits.sigmoid() > 0.3
    assert not torch.equal(predicted, logits > 0), "the threshold would not show"

    predictions = scored.predictions()
    chosen = [[NAMES[i] for i in row.nonzero()] for row in predicted]
    assert [line["labels"] for line in predictions] == chosen
    assert_scores(predictions, NAMES, logits.sigmoid())
    metrics = retrieval_metrics(sklearn, actual.long(), predicted.long(), "micro")
    scored.assert_metrics(len(actual), metrics)


def test_regression(shoal):
    scored = Scored(shoal, RegressionJob(shoal.folder, **TRAINING))
    assert scored.model.config.problem_type == "regression"
    logits, actual = logits_and_labels(scored)
    predicted = logits[:, 0].tolist()

    values = [line["value"] for line in scored.predictions()]
    assert values == pytest.approx(predicted, abs=OUTPUT_TOLERANCE)
    ranked = {"spearman": stats.spearmanr(actual.tolist(), predicted).statistic}
    linear = {"pearson": stats.pearsonr(actual.tolist(), predicted).statistic}
    scored.assert_metrics(len(actual), ranked, linear)


def test_token_classification(shoal):
    job = TaggingJob(shoal.folder, **TRAINING)
    scored = Scored(shoal, job)
    sentences, actual = map(list, zip(*job.eval_samples, strict=True))
    predicted = predict_tags(scored.model, scored.tokenizer, sentences)

    assert [line["tags"] for line in scored.predictions()] == predicted
    metrics = retrieval_metrics(seqeval, actual, predicted, "micro")
    confusion = confusion_matrix(chain(*actual), chain(*predicted), TAGS)
    scored.assert_metrics(len(actual), metrics, confusion=confusion)


@pytest.mark.parametrize(("version", "threshold"), [("1.1", math.inf), ("v2.0", 0), ("v2.0", -1)])
def test_question_answering(shoal, version, threshold):
    job = AnsweringJob(shoal.folder, version=version, **TRAINING)
    overrides = [f"data.no_answer_threshold={threshold}"] if threshold < 0 else []
    scored = Scored(shoal, job, *overrides)
    questions = job.eval_questions
    assert sum(len(job.windows(each)) > 2 for each in questions) > len(questions) / 4

    def answer(question, threshold):
        windows = job.windows(question)
        return best_answer(scored.model, question, windows, MAX_ANSWER_LENGTH, threshold)

    answers = {each.qas_id: answer(each, threshold) for each in questions}
    if overrides:
        assert any(answer(each, 0) != answers[each.qas_id] for each in questions)
    assert ("" in answers.values()) == (version == "v2.0")

    assert [(line["id"], line["answer"]) for line in scored.predictions()] == list(answers.items())
    official = squad_evaluate(questions, answers)
    assert official["exact"] < official["f1"]
    metrics = {"exact_match": official["exact"] / 100, "f1": official["f1"] / 100}
    scored.assert_metrics(len(questions), metrics)


@pytest.mark.parametrize("next_sentence", [False, True])
def test_pretraining(shoal, samples_tool, next_sentence):
    job = PretrainingJob(shoal.folder, samples_tool, next_sentence=next_sentence, **TRAINING)
    scored = Scored(shoal, job)
    batch = pad(job.eval_samples)
    output = scored.model(**batch)
    masked = batch["labels"] != IGNORED
    logits = (output.prediction_logits if next_sentence else output.logits)[masked]
    actual = batch["labels"][masked]

    metrics = {"accuracy": sklearn.accuracy_score(actual, logits.argmax(-1))}
    if next_sentence:
        metrics["next_sentence_accuracy"] = sklearn.accuracy_score(
            batch["next_sentence_label"], output.seq_relationship_logits.argmax(-1)
        )
    loss = torch.nn.functional.cross_entropy(logits, actual).item()
    scored.assert_metrics(len(masked), metrics, {"masked_lm_loss": loss})
