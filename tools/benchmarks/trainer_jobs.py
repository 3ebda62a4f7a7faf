"""Starts, watches and ends the job of each system that trainer.py compares."""

import dataclasses
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import support
from trainer_journal import WORKERS, Journal, Step, Work, cores_of, of_kind, peer_steps, shoal_steps

# The longest wait for a start, a step or an end.
PATIENCE_S = 120
# A lighthouse would by default wait five seconds before it gives a replica up.
HEARTBEAT_TIMEOUT_MS = 1000
# With these, glibc keeps freed memory and asks for huge pages, as Shoal's workers have it do.
TUNED_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**36),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class TrainerJob:
    """Two workers, and whatever restarts them. Leaving the `with` block ends them with no export.

    One of the `start_` methods chooses the system.
    """

    def __init__(self, work: Work) -> None:
        self.work = work
        self._folder = support.new_folder()
        self.journal = Journal(self._folder)
        self._output = self._folder / "output.txt"
        self._launchers: list[subprocess.Popen[bytes]] = []
        self._is_shoal = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for launcher in self._launchers:
            # Shoal would answer SIGTERM with a checkpoint, and a killed torchrun leaves orphans.
            if self._is_shoal:
                launcher.kill()
            else:
                launcher.terminate()
        for launcher in self._launchers:
            launcher.wait(PATIENCE_S)
        self._launchers.clear()
        pids = [event["pid"] for event in of_kind("start", self.journal.read())[-WORKERS:]]
        self.wait_for("the workers' end", lambda: not any(map(support.is_running, pids)))
        for checkpoint in list(self._folder.glob("output/checkpoint-*")):
            shutil.rmtree(checkpoint)

    def start_ddp(self, restarts: int, save_steps: int | None, *, tuned: bool) -> None:
        command = [*self._torchrun(WORKERS, restarts), *self._worker("ddp", save_steps)]
        # Neither setting changes a step, and a restart fails without them. Ranks that meet again in
        # torchrun's own store hang, and Trainer cannot load an optimizer onto the device `cpu:0`.
        repairs = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "ACCELERATE_TORCH_DEVICE": "cpu"}
        self._launch(command, **repairs, **(TUNED_ALLOCATOR if tuned else {}))

    def start_torchft(self, packages: Path, restarts: int) -> None:
        address = f"127.0.0.1:{free_port()}"
        variables = {"PYTHONPATH": str(packages), "TORCHFT_LIGHTHOUSE": f"http://{address}"}
        lighthouse = [sys.executable, str(packages / "bin/torchft_lighthouse"), f"--bind={address}"]
        lighthouse += ["--min_replicas=1", f"--heartbeat_timeout_ms={HEARTBEAT_TIMEOUT_MS}"]
        self._launch(lighthouse, **variables)
        for _ in range(WORKERS):
            command = [*self._torchrun(1, restarts), *self._worker("torchft")]
            self._launch(command, **variables, **TUNED_ALLOCATOR)

    def start_shoal(self, shoal: Path, overrides: Sequence[str]) -> None:
        self._is_shoal = True
        run = [str(shoal), "run", f"cluster.workers={WORKERS}", "cluster.device=cpu", *overrides]
        self._launch([*run, "--", sys.executable, *self._worker("shoal")])

    def steps(self) -> list[Step]:
        if not self._is_shoal:
            return peer_steps(self.journal.read(), self.work)
        file = next(self._folder.rglob("metrics.jsonl"), None)
        # The metrics are read first, so that the journal has every pass of their steps.
        metrics = support.read_metrics(file.parent) if file else []
        return shoal_steps(self.journal.read(), metrics)

    def wait_for(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if any(launcher.poll() is not None for launcher in self._launchers):
                raise self.failure(f"the job ended before {what}")
            if time.monotonic() > deadline:
                raise self.failure(f"waited {PATIENCE_S} s in vain for {what}")
            time.sleep(0.2)

    def failure(self, cause: str) -> SystemExit:
        return SystemExit(self._output.read_text(errors="replace") + cause)

    def _torchrun(self, ranks: int, restarts: int) -> list[str]:
        flags = ["--standalone", "--local-addr=127.0.0.1", f"--log-dir={self._folder / 'torchrun'}"]
        flags += [f"--nproc-per-node={ranks}", f"--max-restarts={restarts}"]
        return [sys.executable, "-m", "torch.distributed.run", *flags]

    def _worker(self, system: str, save_steps: int | None = None) -> list[str]:
        request = {"system": system, "folder": str(self._folder), "save_steps": save_steps}
        script = Path(__file__).with_name("trainer_worker.py")
        return [str(script), json.dumps(request | {"work": dataclasses.asdict(self.work)})]

    def _launch(self, command: Sequence[str], **variables: str) -> None:
        variables |= {"OMP_NUM_THREADS": str(len(cores_of(0))), "GLOO_SOCKET_IFNAME": "lo"}
        variables |= {"HF_HUB_OFFLINE": "1"}
        with self._output.open("a") as output:
            print(shlex.join(command), file=output, flush=True)
            self._launchers.append(
                subprocess.Popen(
                    command,
                    cwd=self._folder,
                    env=os.environ | variables,
                    stdout=output,
                    stderr=output,
                )
            )
