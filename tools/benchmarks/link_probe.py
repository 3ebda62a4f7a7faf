"""One end of a measurement of the link between two hosts, with plain TCP and none of Shoal.

  python link_probe.py listen ADDRESS PORT
  python link_probe.py connect ADDRESS PORT

Each end prints the latency one way, and the Mb/s of payload that it receives while both ends send.
"""

import argparse
import json
import socket
import statistics
import threading
import time

ROUND_TRIPS = 200
RAMP_S = 0.5
TIMED_S = 2.0
DEADLINE_S = 30
BLOCK_BYTES = 1 << 16


def meet(role: str, address: tuple[str, int]) -> socket.socket:
    if role == "listen":
        with socket.create_server(address) as listener:
            return listener.accept()[0]
    deadline = time.monotonic() + DEADLINE_S
    while True:
        try:
            return socket.create_connection(address)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def latency(connection: socket.socket, begins: bool) -> float:
    seconds = []
    for _ in range(ROUND_TRIPS):
        began = time.monotonic()
        if begins:
            connection.sendall(b".")
        connection.recv(1)
        if not begins:
            connection.sendall(b".")
        seconds.append(time.monotonic() - began)
    return statistics.median(seconds) / 2


def megabits(connection: socket.socket) -> float:
    timed_from = time.monotonic() + RAMP_S
    timed_until = timed_from + TIMED_S

    def send() -> None:
        while time.monotonic() < timed_until + RAMP_S:
            connection.sendall(bytes(BLOCK_BYTES))
        connection.shutdown(socket.SHUT_WR)

    sender = threading.Thread(target=send)
    sender.start()
    received = 0
    while block := connection.recv(BLOCK_BYTES):
        received += len(block) if timed_from <= time.monotonic() < timed_until else 0
    sender.join()
    return 8 * received / TIMED_S / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("role", choices=["listen", "connect"])
    parser.add_argument("address", help="that of the end that listens")
    parser.add_argument("port", type=int)
    options = parser.parse_args()
    socket.setdefaulttimeout(DEADLINE_S)
    with meet(options.role, (options.address, options.port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        seconds = latency(connection, begins=options.role == "connect")
        print(json.dumps({"latency": seconds, "link_mbit": megabits(connection)}))


if __name__ == "__main__":
    main()
