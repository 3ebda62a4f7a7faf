"""Hosts made of network namespaces, on one switch. Nothing here reaches the real network."""

import contextlib
import shutil
import subprocess

import pytest

from tests.harness import DEADLINE_S


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}")


class Host:
    """A network namespace, which lasts while its holder's input is open."""

    def __init__(self, stack, unshare, as_root=False):
        command = [*unshare, "sh", "-c", "echo; exec cat"]
        holder = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        if not holder.stdout.readline():
            pytest.skip("cannot make a network namespace")
        self.pid = holder.pid
        self.prefix = ["nsenter", f"--target={self.pid}", "--net"]
        if not as_root:
            self.prefix += ["--user", "--preserve-credentials"]
        self.run("ip link set dev lo up")

    def run(self, *lines):
        for line in lines:
            subprocess.run([*self.prefix, *line.split()], check=True, timeout=DEADLINE_S)

    def drop(self, condition=""):
        """Drops the packets from other hosts that meet the condition, until heal()."""
        self.run(
            "nft add table inet faults",
            "nft add chain inet faults input { type filter hook input priority 0 ; }",
            f"nft add rule inet faults input iifname eth0 {condition} counter drop",
        )

    def heal(self):
        """Returns how many packets were dropped."""
        words = subprocess.check_output([*self.prefix, "nft", "list", "ruleset"], text=True).split()
        self.run("nft delete table inet faults")
        return int(words[words.index("packets") + 1])


@contextlib.contextmanager
def hosts_on_a_switch(count, families=(4,)):
    """Host n, from 1, is 10.0.0.n or fd00::n on eth0. Before that it has a bridge, as Docker makes
    one, with the same address on every host."""
    need("ip", "nft", "nsenter", "unshare")
    with contextlib.ExitStack() as stack:
        switch = Host(stack, ["unshare", "-rn"])
        switch.run("ip link add name switch up type bridge")
        hosts = [Host(stack, [*switch.prefix, "unshare", "-n"]) for _ in range(count)]
        for number, host in enumerate(hosts, 1):
            host.run(
                "ip link add name decoy up type bridge", "ip address add 172.17.0.1/16 dev decoy"
            )
            switch.run(
                f"ip link add name port{number} type veth peer name eth0 netns {host.pid}",
                f"ip link set dev port{number} master switch up",
            )
            if 4 in families:
                host.run(f"ip address add 10.0.0.{number}/24 dev eth0")
            if 6 in families:
                host.run(f"ip address add fd00::{number}/64 dev eth0 nodad")
            host.run("ip link set dev eth0 up")
        yield hosts
