"""One host's part in a measurement of links, with plain TCP and none of Shoal.

  python link_probe.py BYTES OWN_ADDRESS PEER_ADDRESS...

In each of a few rounds, every host sends BYTES to each of its peers at once. This prints how long
each round took until all had arrived here, and the latency one way.
"""

import argparse
import json
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

PORT = 7000  # The hosts are new, so every port is free.
ROUND_TRIPS = 50
ROUNDS = 16
PAUSE_S = 0.1
DEADLINE_S = 60


def connect(address: str) -> socket.socket:
    deadline = time.monotonic() + DEADLINE_S
    while True:
        try:
            return socket.create_connection((address, PORT))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def meet(own: str, peers: list[str]) -> dict[str, socket.socket]:
    """Returns a connection to each peer, in the order of their addresses."""
    with socket.create_server((own, PORT)) as listener:
        connections = {peer: connect(peer) for peer in peers if peer < own}
        while len(connections) < len(peers):
            connection, (peer, _) = listener.accept()
            connections[peer] = connection
    for connection in connections.values():
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return dict(sorted(connections.items()))


def receive(connection: socket.socket, count: int) -> None:
    while count > 0:
        block = connection.recv(min(count, 1 << 18))
        if not block:
            raise SystemExit("a peer has hung up")
        count -= len(block)


def latency(connection: socket.socket, begins: bool) -> float:
    seconds = []
    for _ in range(ROUND_TRIPS):
        began = time.monotonic()
        if begins:
            connection.sendall(b".")
        receive(connection, 1)
        if not begins:
            connection.sendall(b".")
        seconds.append(time.monotonic() - began)
    return statistics.median(seconds) / 2


def exchange(connections: list[socket.socket], count: int, threads: ThreadPoolExecutor) -> None:
    payload = bytes(count)
    tasks = [threads.submit(connection.sendall, payload) for connection in connections]
    tasks += [threads.submit(receive, connection, count) for connection in connections]
    for task in tasks:
        task.result()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bytes", type=int)
    parser.add_argument("own")
    parser.add_argument("peers", nargs="+")
    options = parser.parse_args()
    socket.setdefaulttimeout(DEADLINE_S)
    by_peer = meet(options.own, options.peers)
    latencies = [latency(each, begins=options.own < peer) for peer, each in by_peer.items()]
    connections, seconds = list(by_peer.values()), []
    with ThreadPoolExecutor(2 * len(connections)) as threads:
        for _ in range(ROUNDS):
            # Two bytes in turn show that the peers, and then all of theirs, have ended a round.
            for _ in range(2):
                exchange(connections, 1, threads)
            time.sleep(PAUSE_S)
            began = time.monotonic()
            exchange(connections, options.bytes, threads)
            seconds.append(time.monotonic() - began)
    print(json.dumps({"latency": statistics.median(latencies), "seconds": seconds}))


if __name__ == "__main__":
    main()
