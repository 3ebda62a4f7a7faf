"""Trainers against the same ones with only the import changed."""

import importlib
import itertools
import json
import runpy
import sys
import textwrap
import types
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

from tests.harness import WORDS, Run
from tests.parity import trainer_cases as cases

TIMES = ("runtime", "per_second", "preparation_time")
torch.set_num_threads(1)  # Threads would only wait for each other on such small models.


@pytest.fixture
def elastic(programs, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(programs.parent / "python")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return importlib.import_module("shoal.transformers").elastic


def unchanged(cls):
    return cls


def trained_values(model):
    return torch.cat([p.detach().flatten() for p in model.parameters() if p.requires_grad])


def assert_same_history(history, expected):
    def outline(entries):
        """Trainer adds speeds to a step's entry if it counts tokens, which a job cannot know."""
        speeds = {"train_runtime", "train_tokens_per_second"}
        return [(e["step"], e.keys() - speeds if "loss" in e else e.keys()) for e in entries]

    assert outline(history) == outline(expected)
    for entry, wanted in zip(history, expected, strict=True):
        for name in (name for name in wanted if not name.endswith(TIMES)):
            bound = {"abs": 1e-4}
            if name in ("learning_rate", "grad_norm"):
                bound = {"rel": 1e-6 if name == "learning_rate" else 1e-3}
            assert entry[name] == pytest.approx(wanted[name], **bound), (entry["step"], name)


def weight_error(model, reference, initial):
    wanted = trained_values(reference)
    return float((trained_values(model) - wanted).norm() / (wanted - initial).norm())


@pytest.fixture
def compare(elastic, tmp_path, record_property):
    """Trains `make(wrap, folder)` in both ways, and returns Shoal's trainer and the reference."""

    def train(make):
        reference = make(unchanged, tmp_path / "reference")
        initial = trained_values(reference.model)
        expected = reference.train()
        trainer = make(elastic, tmp_path / "run")
        output = trainer.train()
        assert output.global_step == expected.global_step == trainer.state.global_step
        assert output.metrics.keys() == expected.metrics.keys()
        assert_same_history(trainer.state.log_history, reference.state.log_history)
        pairs = zip(trainer.state.log_history, reference.state.log_history, strict=True)
        assert output.training_loss == pytest.approx(expected.training_loss, abs=1e-4)
        record_property("loss", max(abs(a.get("loss", 0) - b.get("loss", 0)) for a, b in pairs))
        error = weight_error(trainer.model, reference.model, initial)
        record_property("weight change", error)
        assert error < 1e-3
        return trainer, reference

    return train


def assert_same_logits(model, other):
    ids = torch.arange(5, 15)[None]
    torch.testing.assert_close(
        model.eval()(input_ids=ids).logits, other.eval()(input_ids=ids).logits
    )


def test_gpt2_in_full(compare, tmp_path):
    def make(wrap, folder):
        sets = {"a": cases.answers(11, seed=2), "a_long": cases.answers(7, seed=3)}
        evaluation = {"eval_strategy": "steps", "eval_steps": 0.3, "eval_on_start": True}
        return cases.language_model(
            wrap,
            folder,
            given={"eval_dataset": sets},
            max_steps=50,
            lr_scheduler_type="cosine",
            warmup_steps=0.11,
            metric_for_best_model="a_long_loss",
            save_steps=10,
            save_total_limit=2,
            include_num_input_tokens_seen="non_padding",
            **evaluation,
        )

    trainer, reference = compare(make)
    assert trainer.state.best_metric == pytest.approx(reference.state.best_metric, abs=1e-4)
    assert Run(tmp_path / "run").checkpoints() == [40, 50]
    export = tmp_path / "run/model"
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        export, output_loading_info=True
    )
    assert not any(report.values())
    assert_same_logits(model, trainer.model)
    assert transformers.AutoTokenizer.from_pretrained(export).tokenize("w1 w2") == ["w1", "w2"]


def test_gpt2_with_lora(compare, tmp_path):
    def make(wrap, folder):
        return cases.language_model(
            wrap,
            folder,
            model=peft.get_peft_model(cases.gpt2(), cases.lora()),
            num_train_epochs=9.9,
            dataloader_drop_last=True,
            data_seed=7,
            gradient_checkpointing=True,
            eval_strategy="epoch",
            max_grad_norm=0.1,
            warmup_steps=5,
        )

    trainer, _ = compare(make)
    assert trainer.state.global_step == 50
    trainer.save_model()
    for folder in (tmp_path / "run/model", tmp_path / "run"):
        assert_same_logits(peft.PeftModel.from_pretrained(cases.gpt2(), folder), trainer.model)


class Recorder(transformers.TrainerCallback):
    def __init__(self):
        self.events = []

    def on_train_begin(self, args, state, control, **options):
        self.events.append(("begin", state.max_steps))

    def on_log(self, args, state, control, **options):
        self.events.append(("log", state.global_step))

    def on_evaluate(self, args, state, control, metrics, **options):
        self.events.append(("evaluate", state.global_step, metrics["eval_accuracy"]))

    def on_train_end(self, args, state, control, **options):
        self.events.append(("end", state.global_step))


def test_a_classifier_that_stops_early(compare):
    def accuracy(prediction):
        return {"accuracy": (prediction.predictions.argmax(1) == prediction.label_ids).mean()}

    def make(wrap, folder):
        callbacks = [Recorder(), transformers.EarlyStoppingCallback(7, 0.001)]
        return cases.classifier(
            wrap,
            folder,
            given={"compute_metrics": accuracy, "callbacks": callbacks},
            num_train_epochs=30,
            eval_strategy="epoch",
            save_strategy="epoch",
            load_best_model_at_end=True,
        )

    trainer, reference = compare(make)
    state, expected = trainer.state, reference.state
    assert 50 <= state.global_step < state.max_steps
    assert state.best_global_step == expected.best_global_step < state.global_step
    assert state.best_metric == pytest.approx(expected.best_metric, abs=1e-4)
    assert trainer.pop_callback(Recorder).events == reference.pop_callback(Recorder).events
    best = transformers.AutoModelForSequenceClassification.from_pretrained(
        state.best_model_checkpoint
    )
    assert_same_logits(best, trainer.model)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(state.best_metric, abs=1e-6)
    predictions = [each.predict(each.eval_dataset).predictions for each in (trainer, reference)]
    torch.testing.assert_close(*predictions, atol=1e-4, rtol=0)


class WithPenalty(transformers.Trainer):
    """Adds a mean to a sum over the step's labels, with a weight that follows the step."""

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        loss, outputs = super().compute_loss(model, inputs, True, num_items_in_batch)
        weight = 1 + self.state.global_step + self.state.epoch
        return loss + weight * outputs.logits.square().mean()


class WithClassWeights(transformers.Trainer):
    """Has a weighted mean, and draws samples with replacement."""

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        logits, weights = model(**inputs).logits, torch.tensor([1.0, 5.0])
        return torch.nn.functional.cross_entropy(logits, labels, weight=weights)

    def _get_train_sampler(self, dataset):
        return torch.utils.data.WeightedRandomSampler(range(1, len(dataset) + 1), 30)


def squared_errors(outputs, labels, num_items_in_batch):
    return (outputs.logits[:, 0] - labels).square().sum() / num_items_in_batch


def partly_unlabelled():
    """In file order, the second step and the last batch of the third have no label."""
    rows = cases.answers(53, seed=1)
    for row in rows[12:24] + rows[32:36]:
        row["labels"] = [-100] * len(row["labels"])
    return rows


def schedule(name, **options):
    return {"lr_scheduler_type": name, "lr_scheduler_kwargs": options, "warmup_steps": 2}


SHORT_RUNS = {
    "an auxiliary mean": (
        cases.language_model,
        {"cls": WithPenalty, "train_sampling_strategy": "group_by_length", "logging_steps": 3}
        | schedule("cosine_with_min_lr", min_lr_rate=0.2, num_cycles=0.4),
    ),
    "label smoothing": (
        cases.language_model,
        {"label_smoothing_factor": 0.2, "dataloader_num_workers": 2, "logging_strategy": "epoch"}
        | schedule("warmup_stable_decay", num_decay_steps=6, decay_type="1-sqrt", min_lr_ratio=0.1),
    ),
    "class weights": (
        cases.classifier,
        {"cls": WithClassWeights, "optim": "sgd", "optim_args": "momentum=0.9,nesterov=true"}
        | {"learning_rate": 0.1, "max_grad_norm": 0}
        | schedule("constant"),
    ),
    "a loss function": (
        cases.classifier,
        {"given": {"compute_loss_func": squared_errors}, "eval_strategy": "steps", "eval_delay": 7}
        | {"eval_steps": 4}
        | schedule("inverse_sqrt", timescale=3),
    ),
    "batches without labels": (
        cases.language_model,
        {"given": {"train_dataset": partly_unlabelled()}, "train_sampling_strategy": "sequential"}
        | schedule("polynomial", power=2, lr_end=1e-4),
    ),
}


@pytest.mark.parametrize("name", SHORT_RUNS)
def test_losses_are_weighted_as_in_trainer(name, compare):
    make, arguments = SHORT_RUNS[name]
    compare(lambda wrap, folder: make(wrap, folder, max_steps=12, adam_epsilon=1e-6, **arguments))


def test_sft_with_lora(compare):
    trainer, _ = compare(cases.fine_tuner)
    assert {"entropy", "mean_token_accuracy", "num_tokens"} < trainer.state.log_history[0].keys()


def test_the_example_writes_an_adapter(elastic, tmp_path, monkeypatch):
    script = Path("examples/sft_lora.py").absolute()
    monkeypatch.chdir(tmp_path)
    for part in (cases.gpt2(), cases.tokenizer()):
        part.save_pretrained("tiny")
    Path("text.txt").write_text("\n".join(" ".join(WORDS[n : n + 9]) for n in range(20)))
    monkeypatch.setattr(sys, "argv", [str(script), "text.txt", "--model=tiny", "--steps=3"])
    trainer = runpy.run_path(str(script))["trainer"]
    losses = [entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry]
    assert losses[1] < losses[0]
    assert_same_logits(
        peft.AutoPeftModelForCausalLM.from_pretrained("runs/sft_lora/model"), trainer.model
    )


class Reporting(transformers.Trainer):
    def compute_loss(self, model, inputs, **options):
        self.log({"rows": len(inputs["labels"]), "note": "no number"})
        return super().compute_loss(model, inputs, **options)


def test_the_jobs_own_batch_size_outranks_the_trainers(elastic, tmp_path, monkeypatch):
    training = importlib.import_module("shoal.transformers._training")
    join = training.join

    def join_with_override(*arguments, config, **options):
        config["train"]["global_batch_size"] = 12
        return join(*arguments, config=config, **options)

    monkeypatch.setattr(training, "join", join_with_override)
    arguments = {"num_train_epochs": 1.5, "warmup_steps": 0.3, "logging_strategy": "epoch"}
    reference = cases.language_model(unchanged, tmp_path / "reference", **arguments)
    reference.train()
    trainer = cases.language_model(
        elastic, tmp_path / "run", Reporting, gradient_accumulation_steps=1, **arguments
    )
    trainer.train()
    history = trainer.state.log_history
    assert [entry.pop("rows") for entry in history[:-1]] == [pytest.approx(53 / 14), 4]
    assert_same_history(history, reference.state.log_history)


KILLED_SCRIPT = """
    import os, signal
    from pathlib import Path
    from shoal.transformers import elastic
    from tests.harness import Run, wait_for
    from tests.parity import trainer_cases

    def with_kills(cls):
        class Mortal(cls):
            def training_step(self, *arguments):
                step = self.state.global_step
                if step in (1, 35):  # The second wait is for the restarted workers.
                    wait_for(lambda: Run(Path("run")).pids("workers")[2:], "three workers")
                loss = super().training_step(*arguments)
                try:
                    if step in (15, 30):
                        Path(f"killed-{step}").touch(exist_ok=False)
                        os.kill(os.getpid(), signal.SIGKILL)
                except FileExistsError:
                    pass
                return loss
        return elastic(Mortal)

    trainer = trainer_cases.fine_tuner(with_kills, "run")
    trainer.train()
    trainer.save_state()
    trainer_cases.TrainingArguments("other")  # This resets accelerate's ranks.
    trainer.save_model(f"saved-{os.getpid()}")
    assert trainer.is_world_process_zero() == Path(f"saved-{os.getpid()}").exists()
"""


def test_three_workers_with_kills(shoal, record_property):
    reference = cases.fine_tuner(unchanged, shoal.folder / "reference")
    initial = trained_values(reference.model)
    reference.train()
    (shoal.folder / "train.py").write_text(textwrap.dedent(KILLED_SCRIPT))
    command = ["run", "cluster.workers=3", "--", sys.executable, "train.py"]
    shoal.start(*command, environment={"PYTHONPATH": str(Path.cwd())}).wait()
    run = shoal.run()
    assert run.most_workers() == 3
    assert len(list(shoal.folder.glob("killed-*"))) == 2
    assert_same_history(run.json("trainer_state.json")["log_history"], reference.state.log_history)
    (saved,) = shoal.folder.glob("saved-*")
    for folder in (saved, run.path / "model"):
        model = peft.PeftModel.from_pretrained(cases.gpt2(), folder, is_trainable=True)
        error = weight_error(model, reference.model, initial)
        assert error < 1e-3
    record_property("weight change", error)


class Interrupted(transformers.Trainer):
    interrupted_at = None

    def compute_loss(self, *arguments, **options):
        if self.state.global_step == self.interrupted_at:
            raise KeyboardInterrupt
        self.steps_seen.add(self.state.global_step + 1)
        return super().compute_loss(*arguments, **options)


def test_an_earlier_run_is_continued_or_kept(elastic, tmp_path, monkeypatch):
    folder = tmp_path / "trainer_output"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "7")

    def train(resume=None, interrupted_at=None, script="one", shift=0, output_dir=str(folder)):
        """Returns the steps that were computed, and the losses. The masks are random."""
        identity = types.SimpleNamespace(identity=script)
        monkeypatch.setattr("shoal.transformers._earlier_runs.this_script", lambda _: identity)
        monkeypatch.setattr("shoal.transformers._earlier_runs._calls", itertools.count())
        trainer = elastic(Interrupted)(
            cases.distilbert(transformers.DistilBertForMaskedLM),
            transformers.TrainingArguments(output_dir, max_steps=8, **cases.COMMON),
            transformers.DataCollatorForLanguageModeling(cases.tokenizer(), seed=3),
            cases.sentences(53, seed=1).remove_columns("label"),
        )
        trainer.interrupted_at, trainer.steps_seen = interrupted_at, set()
        trainer.model.vocab_transform.bias.data += shift
        trainer.train(resume)
        return sorted(trainer.steps_seen), [e["loss"] for e in trainer.state.log_history[:-1]]

    all_steps, losses = train()
    assert all_steps == list(range(1, 9))
    assert train(resume=True) == ([], losses)
    with pytest.raises(KeyboardInterrupt):
        train(interrupted_at=3)
    assert Run(folder / "earlier-1").losses() == losses
    with pytest.raises(KeyboardInterrupt):
        train(interrupted_at=6, script="edited")
    assert Run(folder / "earlier-2").checkpoints() == [3]
    with pytest.raises(RuntimeError, match="began from other weights"):
        train(script="edited", shift=1)
    (tmp_path / "tmp_trainer").symlink_to(folder)
    for default in (None, "tmp_trainer"):
        with pytest.raises(RuntimeError, match="since output_dir is not set"):
            train(script="edited", output_dir=default)
    with pytest.raises(KeyboardInterrupt):
        train(interrupted_at=7, script="edited")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert train(script="edited", output_dir=None) == ([8], pytest.approx(losses))


def test_an_upload_leaves_out_the_jobs_files(elastic, tmp_path, monkeypatch):
    uploads = []

    class Hub:
        def create_repo(self, name, **options):
            return types.SimpleNamespace(repo_id=f"me/{name}")

        def upload_folder(self, repo_id, folder_path, **options):
            folder = Path(folder_path)
            weights = load_file(folder / "model.safetensors")
            uploads.append((repo_id, {path.name for path in folder.iterdir()}, weights))

    monkeypatch.setattr("transformers.trainer.hf_api", Hub)
    trainer = cases.classifier(elastic, tmp_path / "mine", max_steps=2, push_to_hub=True)
    trainer.save_metrics("train", trainer.train().metrics)
    (tmp_path / "mine/notes.txt").touch()
    trainer.push_to_hub()
    model = {"config.json", "model.safetensors", "training_args.bin", "README.md"}
    model |= {"tokenizer.json", "tokenizer_config.json"}
    results = {"train_results.json", "all_results.json", "notes.txt"}
    assert [upload[:2] for upload in uploads] == [("me/mine", model), ("me/mine", model | results)]
    torch.testing.assert_close(uploads[0][2], dict(trainer.model.state_dict()))
    assert json.loads((tmp_path / "mine/all_results.json").read_text())["train_loss"] > 0
