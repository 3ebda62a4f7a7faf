"""What a Trainer refuses before it starts a job, and how its arguments are translated."""

import dataclasses
import importlib
import math
import random

import pytest
import torch
import transformers
import trl

from tests.parity import trainer_cases as cases


class Joined(Exception):
    """It carries the arguments of shoal.join."""


@pytest.fixture(autouse=True)
def elastic(programs, monkeypatch):
    def join(model, num_samples, **options):
        raise Joined({"num_samples": num_samples, **options})

    monkeypatch.syspath_prepend(programs.parent / "python")
    monkeypatch.setattr("shoal.transformers._training.join", join)
    return importlib.import_module("shoal.transformers").elastic


@pytest.fixture
def make(elastic, tmp_path):
    return lambda **arguments: cases.language_model(elastic, tmp_path / "run", **arguments)


def refusal_of(trainer, **options):
    with pytest.raises(importlib.import_module("shoal").Refusal) as caught:
        trainer.train(**options)
    return str(caught.value)


def joining_of(trainer):
    with pytest.raises(Joined) as caught:
        trainer.train()
    return caught.value.args[0]


def test_every_argument_is_accepted_or_refused_by_name(make, monkeypatch):
    table = importlib.import_module("shoal.transformers._arguments")
    fields = [field.name for field in dataclasses.fields(transformers.TrainingArguments)]
    assert sorted([*table.ACCEPTED, *table.REFUSED]) == sorted(fields)
    for name in table.REFUSED:
        trainer = make()
        setattr(trainer.args, name, not getattr(trainer.args, name))
        assert f"{name} cannot be kept" in refusal_of(trainer)
    monkeypatch.setattr(table, "ACCEPTED", table.ACCEPTED - {"project"})
    assert joining_of(make())
    assert "does not know that argument" in refusal_of(make(project="mine"))


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(cases.answers(9, seed=1))


class EveryStep(transformers.TrainerCallback):
    def on_step_end(self, *arguments, **options):
        pass


class Stopper(transformers.TrainerCallback):
    def on_log(self, args, state, control, **options):
        self.decide(control)

    def decide(self, control):
        control.should_training_stop = True


class Freezer(transformers.TrainerCallback):
    def on_train_begin(self, *arguments, **options):
        options["model"].lm_head.requires_grad_(False)


class Sampling(transformers.TrainerCallback):
    def __init__(self, net):
        self.net = net

    def on_log(self, *arguments, **options):
        print(self.net.lm_head.weight)


class LoggingTheRate(transformers.Trainer):
    def log(self, logs, start_time=None):
        super().log(logs | {"rate": self.optimizer.param_groups[1]["lr"]})


class OwnOptimizer(transformers.Trainer):
    def create_optimizer(self):
        pass


class OwnLoop(transformers.Trainer):
    def _inner_training_loop(self, **options):
        pass


class SelfTaught(transformers.Trainer):
    def _prepare_inputs(self, inputs):
        return {"input_ids": self.model.generate(inputs["input_ids"])}


class MaskingGradients(transformers.Trainer):
    def training_step(self, model, *arguments):
        super().training_step(model, *arguments)
        model.lm_head.weight.grad = None


class UnevenBatches(transformers.Trainer):
    def get_train_dataloader(self):
        return torch.utils.data.DataLoader(self.train_dataset, batch_sampler=[[0], [1, 2]])


EVALUATING = {"eval_strategy": "epoch", "save_strategy": "epoch"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"optim": "adafactor"}, "optim='adafactor'"),
        ({"optim": "sgd", "optim_args": "dampening=0.5"}, "no option 'dampening'"),
        ({"lr_scheduler_type": "cosine_with_restarts"}, "'cosine_with_restarts'"),
        ({"lr_scheduler_kwargs": {"power": 2}}, "lr_scheduler_kwargs has 'power'"),
        ({"eval_delay": 2, "load_best_model_at_end": True, **EVALUATING}, "eval_delay"),
        ({"given": {"train_dataset": Stream()}, "max_steps": 2}, "train_dataset has no length"),
        ({"per_device_train_batch_size": 99, "dataloader_drop_last": True}, "gives no batch"),
        ({"given": {"optimizers": (torch.optim.SGD([torch.ones(1)]), None)}}, "`optimizers`"),
        ({"given": {"optimizer_cls_and_kwargs": (torch.optim.Adam, {})}}, "optimizer Adam;"),
        ({"given": {"callbacks": [EveryStep]}}, "EveryStep.on_step_end"),
        ({"given": {"callbacks": [Stopper]}}, "Stopper.on_log uses `should_training_stop`"),
        ({"given": {"callbacks": [Freezer]}}, "Freezer.on_train_begin uses `model`"),
        (
            {"given": {"callbacks": [transformers.EarlyStoppingCallback]}, **EVALUATING},
            "load_best_model_at_end=True",
        ),
        ({"cls": OwnOptimizer}, "OwnOptimizer.create_optimizer"),
        ({"cls": LoggingTheRate}, "LoggingTheRate.log uses `optimizer`"),
        ({"cls": OwnLoop}, "OwnLoop._inner_training_loop"),
        ({"cls": SelfTaught}, "SelfTaught generates"),
        ({"cls": MaskingGradients}, "MaskingGradients.training_step"),
        ({"cls": UnevenBatches}, "differ in size"),
    ],
)
def test_what_cannot_be_kept_is_named(arguments, message, make, tmp_path):
    assert message in refusal_of(make(**arguments))
    assert not any((tmp_path / "run").iterdir())


def test_a_callback_may_not_reach_the_model_or_upload_the_key(make, monkeypatch):
    trainer = make()
    trainer.add_callback(Sampling(trainer.model))
    trainer.add_callback(object.__new__(transformers.integrations.CometCallback))
    monkeypatch.setenv("COMET_LOG_ASSETS", "true")
    message = refusal_of(trainer)
    assert "Sampling.on_log uses `net`" in message
    assert "with COMET_LOG_ASSETS" in message


def test_intervals_follow_the_command_line(make, monkeypatch):
    monkeypatch.setenv("SHOAL_OVERRIDES", '["train.global_batch_size=24", "train.epochs=10"]')
    config = joining_of(make(eval_strategy="steps", eval_steps=0.2, save_strategy="epoch"))[
        "config"
    ]
    assert (config["train"]["eval_every_steps"], config["checkpoint"]["every_steps"]) == (6, 3)
    assert (config["train"]["global_batch_size"], config["train"]["epochs"]) == (12, 3)


def test_only_those_of_trls_trainers_that_generate_are_refused(elastic):
    faults = importlib.import_module("shoal.transformers._subclasses").faults_of_subclass
    for name in ("SFT", "DPO", "KTO", "Reward", "GRPO", "RLOO"):
        found = " ".join(faults(object.__new__(elastic(getattr(trl, f"{name}Trainer")))))
        assert "generates" in found if name in ("GRPO", "RLOO") else not found, name


def test_an_override_of_train_runs_or_is_refused(make, elastic):
    class Preparing(transformers.Trainer):
        def train(self):
            self.args.learning_rate = 0.5
            return super().train()

    class Bypassing(transformers.Trainer):
        def train(self):
            return transformers.Trainer.train(self)

    assert joining_of(make(cls=Preparing))["config"]["optimizer"]["lr"] == 0.5
    with pytest.raises(RuntimeError, match="would train without Shoal"):
        elastic(Bypassing)
    with pytest.raises(TypeError, match="takes a subclass"):
        elastic(make())


def test_a_resume_needs_the_jobs_own_newest_checkpoint(make, tmp_path, monkeypatch):
    assert "holds no run" in refusal_of(make(), resume_from_checkpoint=True)
    foreign, older = tmp_path / "run/checkpoint-5", tmp_path / "run/checkpoints/step-9"
    foreign.mkdir()
    (foreign / "trainer_state.json").touch()
    for resume in (True, str(foreign)):
        assert "transformers' Trainer" in refusal_of(make(), resume_from_checkpoint=resume)
    older.mkdir(parents=True)
    older.with_name("step-10").mkdir()
    assert "only from the newest" in refusal_of(make(), resume_from_checkpoint=older)
    monkeypatch.setenv("SHOAL_JOIN", str(tmp_path / "run"))  # Now it is a restarted worker.
    assert "transformers' Trainer" in refusal_of(make(), resume_from_checkpoint=foreign)
    with pytest.raises(Joined):
        make().train(resume_from_checkpoint=older)


def test_other_data_and_another_order_are_another_job(make):
    rows = cases.answers(53, seed=5)
    trainers = [{}, {}, {"data_seed": 1}, {"given": {"train_dataset": rows}}]
    ids = [joining_of(make(**arguments))["data_id"] for arguments in trainers]
    assert ids[0] == ids[1]
    assert len(set(ids)) == 3


def test_precision_and_determinism_are_translated(make):
    trainer = make(bf16=True, save_strategy="no")
    trainer.args.full_determinism = True  # The constructor would change this whole process.
    config = joining_of(trainer)["config"]
    assert (config["train"]["precision"], config["train"]["deterministic"]) == ("bf16", True)
    assert config["checkpoint"] == {"keep": 1}


@pytest.mark.parametrize("seed", range(12))
def test_any_sizes_give_trainers_steps_and_batches(seed, make):
    generator = random.Random(seed)
    size, accumulation = generator.randint(1, 5), generator.randint(1, 4)
    arguments = {
        "per_device_train_batch_size": size,
        "gradient_accumulation_steps": accumulation,
        "dataloader_drop_last": generator.random() < 0.5,
        "num_train_epochs": generator.choice([0.3, 1.1, 2, 2.2]),
        "train_sampling_strategy": generator.choice(["random", "group_by_length", "sequential"]),
        "given": {"train_dataset": cases.answers(generator.choice([7, 50 * size]), seed)},
    }
    joining = joining_of(make(**arguments))
    trainer = make(**arguments)
    loader = trainer.get_train_dataloader()
    _, steps_per_epoch, *_, steps = trainer.set_initial_training_values(trainer.args, loader)
    train = joining["config"]["train"]
    assert math.ceil(joining["num_samples"] / train["global_batch_size"]) == steps_per_epoch
    assert math.ceil(train["epochs"] * steps_per_epoch * (1 - 1e-14)) == steps
    epochs = [[batch["input_ids"] for batch in loader] for _ in range(3)]

    data = importlib.import_module("shoal.transformers._data")
    loader = make(**arguments).get_train_dataloader()
    orders, collate = data.EpochOrders(loader), data.Collate(loader)
    for epoch in (2, 0, 1):
        batches = torch.as_tensor(orders(epoch)).split(size)
        ids = [collate(batch.tolist())["input_ids"] for batch in batches]
        torch.testing.assert_close(ids, epochs[epoch])
