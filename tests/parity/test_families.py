"""RoBERTa, XLM-R and DistilBERT against their classes in transformers, in every task."""

import json
import math

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.parity import reference
from tests.parity.families import BERT_WITH_UNIGRAM, FAMILIES, SIZES
from tests.parity.jobs import BertJob, encode
from tests.parity.keyed_dropout import WithShoalsDropout
from tests.parity.outcome import LOSS_TOLERANCE, Difference, Outcome

TASKS = [
    "classification",
    "regression",
    "multi_label",
    "token_classification",
    "question_answering",
    "masked_lm",
]
# Rounding cannot carry an input of a ReLU across zero from this far.
KINK_MARGIN = 1e-5

each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
each_task = pytest.mark.parametrize("task", TASKS)


@pytest.fixture
def family_job(make_job, tmp_path):
    """The masked LM's samples are shuffled, and its head has no dropout, so it runs with none."""

    def make(family, task, steps=20, **settings):
        settings |= {"family": family, "steps": steps, "dropout": task != "masked_lm"}
        if task == "classification":
            return BertJob(tmp_path, columns=2, **settings)
        return make_job(task, **settings)

    return make


def train_reference(job):
    """Also gives the job a seed whose dropout keeps the inputs of DistilBERT's ReLU off zero."""
    if not job.dropout:
        return reference.train(job)
    margins = []
    if hasattr(job.model, "pre_classifier"):
        job.model.pre_classifier.register_forward_hook(
            lambda module, inputs, output: margins.append(output.abs().min().item())
        )
    for job.config["seed"] in range(20):
        margins.clear()
        outcome = reference.train(WithShoalsDropout(job))
        if min(margins, default=math.inf) > KINK_MARGIN:
            return outcome
    raise AssertionError("every seed meets a kink")


def assert_follows(outcome, expected, job, record_property):
    difference = Difference.between(outcome, expected, job.model.state_dict())
    record_property("transformers", str(difference))
    difference.assert_small()


def open_export(run, auto_class):
    model, loading = auto_class.from_pretrained(run.path / "model", output_loading_info=True)
    assert not any(loading[kind + "_keys"] for kind in ("missing", "unexpected", "mismatched"))
    assert model.config.architectures == [type(model).__name__]
    return model.requires_grad_(False), AutoTokenizer.from_pretrained(run.path / "model")


def check_training_and_export(shoal, job, record_property):
    expected = train_reference(job)
    config = shoal.write_config(job.config)
    run = shoal.train(config, f"data.eval={job.eval_file}", "train.micro_batch_size=5")
    assert_follows(Outcome.of(run), expected, job, record_property)

    model, job.tokenizer = open_export(run, job.auto_class)
    assert type(model) is type(job.model)
    assert {name: getattr(model.config, name) for name in job.family.rates} == {
        name: getattr(job.model.config, name) for name in job.family.rates
    }
    loss = job.loss(model, job.eval_samples).item()
    assert run.json("summary.json")["eval"]["loss"] == pytest.approx(loss, abs=LOSS_TOLERANCE)


@each_family
@each_task
def test_a_family_follows_transformers(shoal, family_job, record_property, family, task):
    check_training_and_export(shoal, family_job(family, task), record_property)


@each_family
@each_task
def test_a_family_follows_transformers_on_a_gpu(
    train_on_gpus, family_job, record_property, family, task
):
    job = family_job(family, task, steps=3, rows=11, batch=3)
    expected = train_reference(job)
    assert_follows(train_on_gpus(job, "cluster.servers=1", gpus=1), expected, job, record_property)


def test_bert_with_the_tokenizer_of_xlm_r_follows_transformers(shoal, family_job, record_property):
    check_training_and_export(
        shoal, family_job(BERT_WITH_UNIGRAM, "classification"), record_property
    )


@pytest.mark.parametrize("name", ["roberta", "distilbert"])
def test_a_run_from_random_weights_predicts_as_transformers(shoal, family_job, name):
    job = family_job(FAMILIES[name], "classification", steps=2)
    sizes = SIZES | {"initializer_range": 0.2}
    job.config["model"] = {"type": name, "vocab": str(shoal.folder / "initial"), "config": sizes}
    run = shoal.train(shoal.write_config(job.config))
    output = shoal.folder / "predictions.jsonl"
    files = ["--input", job.eval_file, "--output", output]
    shoal.start("predict", run.path / "config.yaml", *files).wait()

    model, tokenizer = open_export(run, AutoModelForSequenceClassification)
    assert type(model) is type(job.model)
    expected = model(**encode(tokenizer, job.eval_samples)).logits.softmax(-1)
    rows = [json.loads(line)["scores"] for line in output.read_text().splitlines()]
    actual = [[row[label] for label in model.config.id2label.values()] for row in rows]
    torch.testing.assert_close(torch.tensor(actual), expected, atol=LOSS_TOLERANCE, rtol=0)
