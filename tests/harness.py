"""Runs Shoal's programs the way users do, on tiny jobs that it makes up. Needs only pytest."""

import array
import io
import json
import math
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import time
import urllib.request
import zlib
from collections.abc import Callable
from pathlib import Path

DEADLINE_S = 240
ENDLESS = ("train.max_steps=1000000", "train.eval_every_steps=1000000")
WORDS = [f"w{i}" for i in range(60)]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
TINY_BERT = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "max_position_embeddings": 32,
}
_port_reservations: list[socket.socket] = []


def wait_for(condition, what):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + DEADLINE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def free_address():
    """Returns an address that refuses connections until a program listens there by its number.

    The port stays bound, so the system gives it to no test that runs beside this one. A listener
    can share it because both sockets have SO_REUSEADDR, and this one never listens.
    """
    reservation = socket.socket()
    _port_reservations.append(reservation)
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{reservation.getsockname()[1]}"


def fetch(address, page):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/{page}", timeout=30) as answer:
        return answer.read().decode()


def scrape(address):
    """Returns the values of a /metrics page, by name with any labels."""
    lines = [line for line in fetch(address, "metrics").splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}


def is_alive(pid):
    """A zombie counts until its other threads have ended, since they keep its ports and locks."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    except (FileNotFoundError, ProcessLookupError):
        return False
    state, threads = fields[0], int(fields[17])
    return state not in "ZX" or threads > 1


def write_texts(path, rows, seed):
    """Writes sentences whose label says which half of the vocabulary their words are from."""
    generator = random.Random(seed)
    lines = ["sentence\tlabel"]
    for _ in range(rows):
        label, words = generator.choice([("low", WORDS[:30]), ("high", WORDS[30:])])
        lines.append(" ".join(generator.choices(words, k=generator.randint(1, 9))) + "\t" + label)
    path.write_text("\n".join(lines) + "\n")


def png_bytes(width, pixels):
    """Of RGB bytes."""

    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    rows = [b"\0" + pixels[at : at + 3 * width] for at in range(0, len(pixels), 3 * width)]
    header = b"IHDR" + struct.pack(">2I5B", width, len(rows), 8, 2, 0, 0, 0)
    parts = [header, b"IDAT" + zlib.compress(b"".join(rows)), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def write_pictures(folder, count, seed):
    """Writes noise of many sizes, in which the colour that names its class is the strongest."""
    generator = random.Random(seed)
    for number in range(count):
        height, width, channel = generator.randint(9, 30), generator.randint(9, 30), number % 3
        values = (
            generator.randrange(128) + 127 * (i % 3 == channel) for i in range(height * width * 3)
        )
        path = folder / ["red", "green", "blue"][channel] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png_bytes(width, bytes(values)))


def read_weights(folder):
    """Returns the fp32 values of an export, all tensors in one list."""
    content = (Path(folder) / "model.safetensors").read_bytes()
    (header_size,) = struct.unpack_from("<Q", content)
    return array.array("f", content[8 + header_size :])


def read_tensors(path):
    """Returns the bytes of each tensor in a safetensors file, by name."""
    content = Path(path).read_bytes()
    (header_size,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + header_size])
    header.pop("__metadata__")
    data = content[8 + header_size :]
    return {name: data[slice(*entry["data_offsets"])] for name, entry in header.items()}


def read_state(checkpoint):
    """Returns the bytes of a checkpoint's three arrays, by name, for any number of servers.

    With several servers the model must be small, and have no frozen tensor and no statistic.
    """
    names = ["weights", "first_moment", "second_moment"]
    index = json.loads((checkpoint / "checkpoint.json").read_text())
    shards = index["pieces"]["shards"]
    if shards == 1:
        files = {name: read_tensors(checkpoint / f"{name}.safetensors") for name in names}
        return {name: b"".join(tensors.values()) for name, tensors in files.items()}
    total = 4 * sum(math.prod(tensor["shape"]) for tensor in index["parameters"])
    chunk_bytes = 256 * math.ceil(total / (24 * 256))
    parts = [io.BytesIO((checkpoint / f"state-{n}.bin").read_bytes()) for n in range(shards)]
    state = dict.fromkeys(names, b"")
    for chunk, offset in enumerate(range(0, total, chunk_bytes)):
        for name in names:
            state[name] += parts[chunk % shards].read(min(chunk_bytes, total - offset))
    return state


def relative_change(weights, reference, initial):
    """How far weights are from reference, against how far training moved that."""
    return math.dist(weights, reference) / math.dist(reference, initial)


class Process:
    def __init__(self, command, output, environment):
        self.output_path = output
        with output.open("w") as stream:
            self.popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                env={**os.environ, **environment},
                cwd=output.parent,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self.output_path.read_text()

    def wait(self, status=0):
        """Waits for the process to exit with status, and returns its output."""
        assert self.popen.wait(DEADLINE_S) == status, self.output
        return self.output

    def stop(self):
        os.kill(self.pid, signal.SIGTERM)
        return self.wait(128 + signal.SIGTERM)

    def wait_for_output(self, *texts):
        """Waits until any of the texts has been printed."""

        def seen():
            running = self.popen.poll() is None
            found = any(text in self.output for text in texts)
            assert running or found, self.output
            return found

        wait_for(seen, " or ".join(map(repr, texts)))


class Run:
    """An output_dir."""

    def __init__(self, path):
        self.path = path

    def __str__(self):
        return str(self.path)

    def json(self, name):
        return json.loads((self.path / name).read_text())

    def eval_metrics(self):
        """The numbers in eval.json, which are the fields of `eval` in summary.json."""
        return {name: x for name, x in self.json("eval.json").items() if name != "confusion_matrix"}

    def metrics(self):
        path = self.path / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def losses(self):
        return [line["loss"] for line in self.metrics()]

    def weights(self):
        return read_weights(self.path / "model")

    def wait_for_step(self, step):
        wait_for(lambda: len(self.metrics()) >= step, f"step {step}")

    def wait_for_progress(self, steps=5):
        """Waits for steps that are applied from now on, even if they are replayed ones."""
        now = time.time()
        wait_for(lambda: sum(line["time"] > now for line in self.metrics()) >= steps, "progress")

    def shared_a_step(self):
        """Whether any step was the sum of several workers. How many is up to their speed."""
        return any(line["workers"] > 1 for line in self.metrics())

    def had_a_stale_step(self) -> bool:
        return any(line["staleness"] > 0 for line in self.metrics())

    def most_workers(self) -> int:
        """How many workers a finished job had at once. A short job may end before all join."""
        return self.json("summary.json")["hardware"]["workers"]

    def steps(self):
        return [line["step"] for line in self.metrics()]

    def checkpoints(self):
        names = [path.name for path in self.path.glob("checkpoints/step-*")]
        return sorted(int(name[5:]) for name in names if name[5:].isdigit())

    def wait_for_members(self, role, count, without=()):
        def members():
            pids = self.pids(role)
            return len(pids) == count and not set(pids) & set(without)

        wait_for(members, f"{count} {role}")
        return self.pids(role)

    def pids(self, role):
        exists = (self.path / "cluster.json").exists()
        return [entry["pid"] for entry in self.json("cluster.json")[role]] if exists else []


class Shoal:
    """Starts programs in a folder, and kills what is left of them on exit."""

    def __init__(self, programs, folder):
        self.programs = Path(programs).absolute()
        self.folder = folder
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            if process.popen.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.popen.wait()

    def start(self, *arguments, environment=None, prefix=()):
        return self.spawn([*prefix, self.programs / "shoal", *map(str, arguments)], environment)

    def spawn(self, command, environment=None):
        output = self.folder / f"output-{len(self.processes)}.txt"
        # A server that is started by hand makes its user's key, which must not be the real one.
        home = {"XDG_CONFIG_HOME": str(self.folder / "config")}
        self.processes.append(Process(command, output, home | (environment or {})))
        return self.processes[-1]

    def run(self, name="run"):
        return Run(self.folder / name)

    def train(self, config, *overrides, name="run", environment=None):
        run = self.run(name)
        self.start("train", config, f"output_dir={run}", *overrides, environment=environment).wait()
        return run

    def train_until(
        self, covers: Callable[[Run], bool], config: Path, *overrides: object, name: str = "run"
    ) -> Run:
        """Trains from the start, again and again, until a run `covers` the case under test.

        `covers` asks only about the schedule, such as whether workers shared a step, which no job
        of a fixed length is sure to do. The test then judges the results of that run, once.
        """
        run = self.run(name)

        def attempt() -> bool:
            if covers(self.train(config, *overrides, name=name)):
                return True
            shutil.rmtree(run.path)
            return False

        wait_for(attempt, "a run whose schedule covers the case")
        return run

    def start_endless(self, *overrides, servers=2, workers=2):
        """Starts text_job() for as long as a test wants; returns once everyone has joined."""
        shape = (f"cluster.servers={servers}", f"cluster.workers={workers}")
        train = self.start("train", self.text_job(), *ENDLESS, *shape, *overrides)
        run = self.run()
        run.wait_for_progress(3)
        run.wait_for_members("workers", workers)
        return train, run

    def status(self, target, *flags):
        return json.loads(self.start("status", target, "--json", *flags).wait())

    def write_config(self, config, name="job.yaml"):
        path = self.folder / name
        path.write_text(json.dumps(config, indent=1))
        return path

    def text_job(self, train_rows=101):
        """Writes a tiny BERT job with dropout, whose output_dir is self.run()."""
        (self.folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
        write_texts(self.folder / "train.tsv", train_rows, seed=1)
        write_texts(self.folder / "dev.tsv", 37, seed=2)
        return self.write_config(
            {
                "output_dir": "run",
                "model": {"vocab": "vocab.txt", "config": TINY_BERT},
                "data": {
                    "train": "train.tsv",
                    "eval": "dev.tsv",
                    "text": ["sentence"],
                    "max_length": 32,
                },
                "train": {"global_batch_size": 16},
                "optimizer": {"lr": 0.003},
                "cluster": {"device": "cpu"},
            }
        )

    def picture_job(self, kind="mobilenet_v2", depths=(1, 2)):
        """Writes a job with batch norm and augmentation, whose output_dir is self.run()."""
        write_pictures(self.folder / "pictures/train", 50, seed=1)
        write_pictures(self.folder / "pictures/val", 12, seed=2)
        data = {"train": "pictures", "eval": "pictures", "cache_dir": "cache"}
        return self.write_config(
            {
                "output_dir": "run",
                "model": {"type": kind, "config": {"depths": depths} if depths else {}},
                "data": data | {"image_size": 16, "crop": "resized", "flip": True},
                "train": {"global_batch_size": 16, "micro_batch_size": 4, "label_smoothing": 0.1},
                "optimizer": {"type": "sgd", "lr": 0.05, "momentum": 0.9, "schedule": "constant"},
                "cluster": {"device": "cpu"},
            }
        )
