"""The training scripts that trainer.py compares: one for both Trainers, and one for torchft."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from trainer_journal import WORKERS, Work

# The steps of an epoch, which no run is long enough to finish.
STEPS = 10_000
# Trainer's defaults, which the loop for torchft repeats.
LR = 5e-5
CLIP_NORM = 1.0

Record = Callable[..., None]


class Samples(torch.utils.data.Dataset):  # type: ignore[misc]
    """The rows of the text, over and over. Each sample carries its number for the journal."""

    def __init__(self, work: Work) -> None:
        self._rows = torch.load(work.rows_file)
        self._count = STEPS * work.batch_size

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = self._rows[index % len(self._rows)]
        return {"input_ids": row, "labels": row, "sample": index}


def load(work: Work, record: Record, step: Callable[[], int | None]) -> tuple[Any, Samples]:
    """Returns the data, and a model that records its forward passes as those of `step()`."""
    model = transformers.AutoModelForCausalLM.from_pretrained(work.inputs, use_cache=False)
    under_way: dict[str, Any] = {}

    def before(module: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        under_way.update(samples=kwargs["sample"].tolist(), began=time.monotonic())
        return args, {name: value for name, value in kwargs.items() if name != "sample"}

    def after(*_: Any) -> None:
        seconds = time.monotonic() - under_way["began"]
        record("pass", step=step(), samples=under_way["samples"], seconds=seconds)

    model.register_forward_pre_hook(before, with_kwargs=True)
    model.register_forward_hook(after)
    data = Samples(work)
    record("ready")
    return model.train(), data


def last_whole_checkpoint(output_dir: Path) -> str | None:
    """Trainer's own choice would be the newest folder, even if a kill has left it half written."""
    states = output_dir.glob("checkpoint-*/trainer_state.json")  # Trainer writes this file last.
    whole = [state.parent for state in states if state.read_text().endswith("}\n")]
    return str(max(whole, key=lambda path: int(path.name.split("-")[1]))) if whole else None


def with_trainer(
    work: Work, record: Record, system: str, output_dir: Path, save_steps: int | None
) -> None:
    if system == "ddp":
        from transformers import Trainer
    else:
        from shoal.transformers import Trainer

    class RecordSteps(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            record("step", step=state.global_step, workers=args.world_size)

    model, data = load(work, record, lambda: trainer.state.global_step + 1 if ddp else None)
    ddp = system == "ddp"
    settings: dict[str, Any] = {
        "per_device_train_batch_size": work.micro_batch_size,
        # Shoal's global batch does not grow with the number of workers, and DDP's does.
        "gradient_accumulation_steps": work.micro_batches // (WORKERS if ddp else 1),
        "max_steps": STEPS,
        "learning_rate": LR,
        "lr_scheduler_type": "constant",
        "max_grad_norm": CLIP_NORM,
        "train_sampling_strategy": "sequential",
        "remove_unused_columns": False,
        "save_strategy": "no",
        "use_cpu": True,
        "disable_tqdm": True,
    }
    if ddp:
        settings |= {"ddp_backend": "gloo", "ddp_find_unused_parameters": False}
    if save_steps:
        settings |= {"save_strategy": "steps", "save_steps": save_steps, "save_total_limit": 2}
    arguments = transformers.TrainingArguments(str(output_dir), **settings)
    callbacks = [RecordSteps()] if ddp else []
    trainer = Trainer(model=model, args=arguments, train_dataset=data, callbacks=callbacks)
    trainer.train(resume_from_checkpoint=last_whole_checkpoint(output_dir) if ddp else None)


def with_torchft(work: Work, record: Record, replica: int) -> None:
    import torchft

    class SurvivingDdp(torchft.DistributedDataParallel):  # type: ignore[misc]
        """On Gloo, the hook of torchft 0.2.0 fails an assertion when another replica has died."""

        @staticmethod
        def _comm_hook(
            state: Any, bucket: torch.distributed.GradBucket
        ) -> torch.futures.Future[torch.Tensor]:
            state.allreduce(bucket.buffer()).wait()  # After a failure, the manager drops the step.
            result = torch.futures.Future()
            result.set_result(bucket.buffer())
            return result

    model, data = load(work, record, lambda: manager.current_step() + 1)
    adamw = torch.optim.AdamW(model.parameters(), lr=LR, weight_decay=0, fused=True)

    def load_state(state: dict[str, Any]) -> None:
        model.load_state_dict(state["model"])
        adamw.load_state_dict(state["optimizer"])

    manager = torchft.Manager(
        pg=torchft.ProcessGroupGloo(),
        load_state_dict=load_state,
        state_dict=lambda: {"model": model.state_dict(), "optimizer": adamw.state_dict()},
        min_replica_size=1,
        replica_id=f"replica{replica}",
        hostname="127.0.0.1",
        init_sync=False,  # The replicas have loaded the same weights.
        # A replica then heals before its passes, and so its first step already counts.
        use_async_quorum=False,
    )
    shared = SurvivingDdp(manager, model, gradient_as_bucket_view=True)
    optimizer = torchft.Optimizer(manager, adamw)
    # As with torchft's own sampler, a replica has a fixed share of the data, which is a DDP rank's.
    own = range(replica, work.micro_batches, WORKERS)
    while manager.current_step() < STEPS:
        optimizer.zero_grad()  # This finds the step's replicas, and heals this one if it is behind.
        done = manager.current_step()
        for micro_batch in own:
            first = done * work.batch_size + micro_batch * work.micro_batch_size
            samples = [data[index] for index in range(first, first + work.micro_batch_size)]
            with contextlib.nullcontext() if micro_batch == own[-1] else shared.no_sync():
                (shared(**transformers.default_data_collator(samples)).loss / len(own)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP_NORM)
        optimizer.step()
        if manager.current_step() > done:
            record("step", step=done + 1, workers=manager.num_participants())
