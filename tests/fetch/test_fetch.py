"""`shoal fetch` against a mirror on loopback. No test reaches a publisher."""

import io
import json
import os
import socket
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

PROGRAM = Path("tools/bin/shoal").absolute()
GLUE = "/dl.fbaipublicfiles.com/glue/data/"
SQUAD = "/rajpurkar.github.io/SQuAD-explorer/dataset/"
GITHUB = "/raw.githubusercontent.com/"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            self.send_error(404)
            return
        content = self.server.files[self.path]
        self.server.barrier.wait(timeout=40)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content) + self.server.withheld_bytes))
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.withheld_bytes = {}, [], 0
        server.barrier = threading.Barrier(1)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(mirror, tmp_path):
    def run(*arguments, status=0, port=mirror.server_port, url=None):
        """Returns the last line on standard error."""
        result = subprocess.run(
            [PROGRAM, "fetch", "--mirror", url or f"http://127.0.0.1:{port}", *arguments],
            cwd=tmp_path,
            env={**os.environ, "no_proxy": "*"},
            capture_output=True,
            text=True,
            timeout=50,
        )
        assert result.returncode == status, result.stderr
        return result.stderr.strip().rpartition("\n")[2]

    return run


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as folder:
        for name, content in members.items():
            folder.writestr(name, content)
    return buffer.getvalue()


def table(rows):
    return b"index\tlabel\n" + b"".join(b"%d\t1\n" % row for row in range(rows))


def squad(questions):
    paragraphs = [{"qas": [{}] * (questions - 1)}, {"qas": [{}]}]
    return json.dumps({"data": [{"paragraphs": paragraphs}]}).encode()


WNLI = {"WNLI/train.tsv": table(635), "WNLI/dev.tsv": table(71)}


def test_only_the_wanted_members_are_unpacked(mirror, fetch, tmp_path):
    mirror.files[GLUE + "WNLI.zip"] = archive({**WNLI, "WNLI/test.tsv": b"", "../outside": b""})
    fetch("wnli")
    assert files_in(tmp_path) == {"data/wnli/train.tsv": table(635), "data/wnli/dev.tsv": table(71)}
    assert len(mirror.requests) == 1


def test_a_mirror_may_be_a_folder(fetch, tmp_path):
    copy = tmp_path / f"copies{GLUE}WNLI.zip"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(archive(WNLI))
    fetch("wnli", url=f"file://{tmp_path}/copies")
    assert (tmp_path / "data/wnli/dev.tsv").read_bytes() == table(71)


def test_several_sets_go_into_a_given_folder(mirror, fetch, tmp_path):
    mirror.files[GLUE + "WNLI.zip"] = archive(WNLI)
    mirror.files[SQUAD + "train-v2.0.json"] = squad(130_319)
    mirror.files[SQUAD + "dev-v2.0.json"] = squad(11_873)
    fetch("squad2", "wnli", "--into=my sets")
    names = {"squad2/train-v2.0.json", "squad2/dev-v2.0.json", "wnli/train.tsv", "wnli/dev.tsv"}
    assert files_in(tmp_path / "my sets").keys() == names


def test_a_second_run_fetches_only_what_is_missing_and_overwrites_nothing(mirror, fetch, tmp_path):
    mirror.files[GLUE + "WNLI.zip"] = archive(WNLI)
    fetch("wnli")
    fetch("wnli")
    assert len(mirror.requests) == 1

    dev = tmp_path / "data/wnli/dev.tsv"
    dev.write_bytes(table(3))
    assert "dev.tsv: it has 3 rows, not 71 rows; remove it" in fetch("wnli", status=1)
    assert dev.read_bytes() == table(3)
    dev.unlink()
    fetch("wnli")
    assert dev.read_bytes() == table(71)


def test_fetches_into_one_folder_do_not_disturb_each_other(mirror, fetch, tmp_path):
    mirror.files[GLUE + "WNLI.zip"] = archive(WNLI)
    # No fetch gets its download until all have found the files missing.
    mirror.barrier = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fetch, ["wnli"] * 4))
    assert files_in(tmp_path) == {"data/wnli/train.tsv": table(635), "data/wnli/dev.tsv": table(71)}


@pytest.mark.parametrize(
    ("name", "path", "content", "message"),
    [
        ("wnli", "/elsewhere", b"", "WNLI.zip answered with HTTP status 404"),
        ("wnli", GLUE + "WNLI.zip", b"<html>Sign in</html>", "not a sound zip archive"),
        ("wnli", GLUE + "WNLI.zip", archive(WNLI).replace(b"tsv", b"csv"), "no WNLI/train.tsv"),
        ("wnli", GLUE + "WNLI.zip", archive({"WNLI/train.tsv": table(634)}), "634 rows, not 635"),
        ("cola", GLUE + "CoLA.zip", archive({"CoLA/train.tsv": table(8551)}), "its SHA-256 is"),
        ("squad", SQUAD + "train-v1.1.json", b"<html>Sign in</html>", "not a SQuAD file"),
        ("squad", SQUAD + "train-v1.1.json", squad(5), "5 rows, not 87,599"),
    ],
    ids=["missing", "no_zip", "no_member", "rows", "checksum", "no_json", "questions"],
)
def test_a_wrong_download_leaves_no_file(mirror, fetch, tmp_path, name, path, content, message):
    mirror.files[path] = content
    assert message in fetch(name, status=1)
    assert not files_in(tmp_path)


def test_a_download_that_breaks_off_is_refused(mirror, fetch):
    mirror.files[GLUE + "WNLI.zip"] = archive(WNLI)
    mirror.withheld_bytes = 1
    assert "broke off after" in fetch("wnli", status=1)


def test_a_refusing_or_silent_server_gives_advice(fetch):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        assert "Could not connect to server. Without internet" in fetch("rte", status=1, port=port)
        server.listen()
        stalled = fetch("rte", "--timeout=0.1", status=1, port=port)
        assert "the last 1 seconds. Without internet" in stalled


def test_bad_arguments_fetch_nothing(mirror, fetch, tmp_path):
    assert "mrpc" in fetch("wnli", "mprc", status=2)
    assert "--timeout must be" in fetch("wnli", "--timeout=0", status=2)
    (tmp_path / "file").touch()
    assert "Not a directory" in fetch("wnli", "--into=file", status=1)
    assert not mirror.requests


def test_copies_of_the_real_files_pass_their_checks(mirror, fetch, tmp_path):
    if not os.environ.get("SHOAL_DATA"):
        pytest.skip("SHOAL_DATA does not name a folder of real data")
    data = Path(os.environ["SHOAL_DATA"])
    names = ["cola", "sst2", "stsb", "mrpc", "goemotions", "wnut17", "wikitext2"]
    copies = {name: files_in(data / name) for name in names}
    del copies["stsb"]["LICENSE.txt"]
    # The training files of these two are not among the copies.
    copies["wikitext2"]["wiki.train.tokens"] = b" \n" * 36_718
    with zipfile.ZipFile(data / "squad/dev-v1.1.json.zip") as dev:
        copies["squad"] = {
            "train-v1.1.json": squad(87_599),
            "dev-v1.1.json": dev.read("dev-v1.1.json"),
        }

    def under(prefix, name):
        return {prefix + file: content for file, content in copies[name].items()}

    dev_pairs = copies["mrpc"]["dev.tsv"].splitlines(keepends=True)[1:]
    mirror.files = {
        GLUE + "CoLA.zip": archive(under("CoLA/", "cola")),
        GLUE + "SST-2.zip": archive(under("SST-2/", "sst2")),
        GLUE + "STS-B.zip": archive(under("STS-B/", "stsb")),
        GLUE + "mrpc_dev_ids.tsv": b"\n".join(b"\t".join(row.split()[1:3]) for row in dev_pairs),
        "/dl.fbaipublicfiles.com/senteval/senteval_data/msr_paraphrase_train.txt": b"".join(
            [copies["mrpc"]["train.tsv"], *dev_pairs]
        ),
        "/wikitext.smerity.com/wikitext-2-v1.zip": archive(under("wikitext-2/", "wikitext2")),
        **under(GITHUB + "google-research/google-research/master/goemotions/data/", "goemotions"),
        **under(GITHUB + "leondz/emerging_entities_17/master/", "wnut17"),
        **under(SQUAD, "squad"),
    }
    fetch(*copies)
    for name, files in copies.items():
        assert files_in(tmp_path / "data" / name) == files, name
