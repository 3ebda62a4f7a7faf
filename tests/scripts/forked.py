"""Workers that are forks of the test's process, and so start without importing PyTorch."""

import multiprocessing

import torch

# Each fork would import these anew, for a deterministic job and for its first lookup.
import torch._inductor.config
import torch.distributed.tensor

from tests.harness import DEADLINE_S

FORK = multiprocessing.get_context("fork")


def _run(work):
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    work()


class ForkedWorkers:
    """Each runs `work`, which joins a job. What is left of them is killed on exit."""

    def __init__(self, work, count):
        self._work = work
        self.processes = []
        for _ in range(count):
            self.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.kill()
            process.join()

    def start(self):
        self.processes.append(FORK.Process(target=_run, args=[self._work]))
        self.processes[-1].start()

    def replace(self, index):
        victim = self.processes.pop(index)
        victim.kill()
        victim.join()
        self.start()

    def wait(self):
        for process in self.processes:
            process.join(DEADLINE_S)
            assert process.exitcode == 0
