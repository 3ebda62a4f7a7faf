"""Hosts on slow links to one switch, made of network namespaces. Needs iproute2, and no root."""

import contextlib
import os
import select
import shutil
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from support import output_of

MAX_HOSTS = 253
INTERFACE = "eth0"


class Host(NamedTuple):
    """A network namespace behind one link. Nothing in it reaches the real network."""

    prefix: list[str]  # The start of a command that runs on this host.
    address: str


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
    return [tool("nsenter"), f"--target={pid}", "--user", "--net", "--preserve-credentials"]


def configure(place: list[str], *lines: str) -> None:
    for name, *words in map(str.split, lines):
        output_of(*place, tool(name), *words)


@contextlib.contextmanager
def shaped_network(count: int, megabits: int) -> Iterator[list[Host]]:
    """Yields `count` hosts, whose links each carry `megabits` a second each way.

    The switch has no address, so no process can take part without being behind a link.
    """
    # The burst holds two segments of the largest size that the kernel hands to a link.
    limit = f"root tbf rate {megabits}mbit burst 128kb latency 50ms"
    with contextlib.ExitStack() as stack:
        switch = inside(stack.enter_context(namespace([tool("unshare"), "-rn"])))
        configure(switch, "ip link add name switch up type bridge")
        hosts = []
        for number in range(1, count + 1):
            address = f"10.0.0.{number}"
            pid = stack.enter_context(namespace([*switch, tool("unshare"), "-n"]))
            configure(
                switch,
                f"ip link add name port{number} type veth peer name {INTERFACE} netns {pid}",
                f"ip link set dev port{number} master switch up",
                f"tc qdisc add dev port{number} {limit}",
            )
            configure(
                inside(pid),
                "ip link set dev lo up",
                f"ip address add {address}/24 dev {INTERFACE}",
                f"ip link set dev {INTERFACE} up",
                f"tc qdisc add dev {INTERFACE} {limit}",
            )
            hosts.append(Host(inside(pid), address))
        yield hosts
