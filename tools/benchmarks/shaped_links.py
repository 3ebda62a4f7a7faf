"""Hosts on slow links to one switch, made of network namespaces. Needs iproute2, and no root."""

import bisect
import contextlib
import os
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from support import output_of, repeating

MAX_HOSTS = 253
INTERFACE = "eth0"


class Host(NamedTuple):
    """A network namespace behind one link. Nothing in it reaches the real network.

    It has a host name and a user namespace of its own too. The latter keeps it from opening the
    shared memory of other hosts, so their bytes can reach it only through the link.
    """

    prefix: list[str]  # The start of a command that runs on this host.
    address: str
    pid: int  # A process on this host.

    def sent_bytes(self) -> int:
        counts = Path(f"/proc/{self.pid}/net/dev").read_text().partition(f"{INTERFACE}:")[2]
        return int(counts.split()[8])


class Meter:
    """Samples of what some hosts have sent through their links."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = hosts
        self._times: list[float] = []
        self._sent: list[list[int]] = []

    def sample(self) -> None:
        self._times.append(time.time())
        self._sent.append([host.sent_bytes() for host in self._hosts])

    def most_sent(self, begin: float, end: float) -> float:
        """The bytes of the busiest link between two times of the wall clock."""
        return max(b - a for a, b in zip(self._sent_at(begin), self._sent_at(end), strict=True))

    def _sent_at(self, moment: float) -> list[float]:
        after = bisect.bisect(self._times, moment, 1, len(self._times) - 1)
        share = (moment - self._times[after - 1]) / (self._times[after] - self._times[after - 1])
        pairs = zip(self._sent[after - 1], self._sent[after], strict=True)
        return [a + share * (b - a) for a, b in pairs]


@contextlib.contextmanager
def metering(hosts: Sequence[Host]) -> Iterator[Meter]:
    """Yields a meter that covers the `with` block, and may be read after it."""
    meter = Meter(hosts)
    meter.sample()
    with repeating(meter.sample, 0.05):
        yield meter
    meter.sample()


def tool(name: str) -> str:
    path = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))
    if path is None:
        raise SystemExit(f"shaped links need `{name}`, from iproute2 or util-linux")
    return path


@contextlib.contextmanager
def namespace(unshare: list[str]) -> Iterator[int]:
    """Yields a process that holds a new namespace until its input closes, as it does if we die."""
    command = [*unshare, "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout is not None
            if not (select.select([holder.stdout], [], [], 30)[0] and holder.stdout.readline()):
                raise SystemExit("cannot make a network namespace; are user namespaces allowed?")
            yield holder.pid
        finally:
            holder.kill()


def inside(pid: int) -> list[str]:
    kinds = ["--user", "--net", "--uts"]
    return [tool("nsenter"), f"--target={pid}", *kinds, "--preserve-credentials"]


def configure(place: list[str], *lines: str) -> None:
    for name, *words in map(str.split, lines):
        output_of(*place, tool(name), *words)


@contextlib.contextmanager
def shaped_network(count: int, megabits: int | None = None) -> Iterator[list[Host]]:
    """Yields `count` hosts, whose links each carry `megabits` a second each way, or any rate.

    The switch has no address, so no process can take part without being behind a link.
    """
    # The burst holds two segments of the largest size that the kernel hands to a link.
    limit = f"root tbf rate {megabits}mbit burst 128kb latency 50ms"
    with contextlib.ExitStack() as stack:
        switch = inside(stack.enter_context(namespace([tool("unshare"), "-rnu"])))
        configure(switch, "ip link add name switch up type bridge")
        hosts = []
        for number in range(1, count + 1):
            address = f"10.0.0.{number}"
            pid = stack.enter_context(namespace([*switch, tool("unshare"), "-rnu"]))
            configure(
                switch,
                f"ip link add name port{number} type veth peer name {INTERFACE} netns {pid}",
                f"ip link set dev port{number} master switch up",
            )
            configure(
                inside(pid),
                "ip link set dev lo up",
                f"ip address add {address}/24 dev {INTERFACE}",
                f"ip link set dev {INTERFACE} up",
            )
            if megabits is not None:
                configure(switch, f"tc qdisc add dev port{number} {limit}")
                configure(inside(pid), f"tc qdisc add dev {INTERFACE} {limit}")
            naming = f"import socket; socket.sethostname('host{number}')"
            output_of(*inside(pid), sys.executable, "-S", "-c", naming)
            hosts.append(Host(inside(pid), address, pid))
        yield hosts
