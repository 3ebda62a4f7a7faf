"""How scripts start, fail, leave and end."""

import json
import os
import signal
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.harness import is_alive, wait_for

PRELUDE = """\
import os, sys, time
from pathlib import Path
import torch, shoal
torch.manual_seed(0)
model, x = torch.nn.Linear(3, 2), torch.randn(16, 3)
def train(job, batch):
    job.backward(model(x[batch.indices]).square().sum(), count=len(batch.indices))
def loop(model=model, samples=16, **options):
    with shoal.join(model, samples, **options) as job:
        for batch in job:
            train(job, batch)
    return job
"""
ENDLESS = ["train.epochs=1000000", "cluster.workers=0"]


@pytest.fixture
def config(shoal):
    train = {"global_batch_size": 8, "micro_batch_size": 2, "epochs": 3}
    job = {"model": {"type": "external"}, "train": train, "optimizer": {"lr": 0.01}}
    return shoal.write_config({"output_dir": "run", **job})


@pytest.fixture
def script(shoal):
    """Returns the words that end a command which runs PRELUDE and `body`."""

    def write(body):
        path = shoal.folder / f"script{len(list(shoal.folder.glob('script*.py')))}.py"
        path.write_text(PRELUDE + textwrap.dedent(body))
        return ["--", sys.executable, path]

    return write


@pytest.fixture
def join(shoal, script):
    return lambda body, *flags: shoal.start("worker", "--join", shoal.run(), *flags, *script(body))


def test_evaluations_are_logged_and_the_best_is_exported(shoal, config, script):
    body = """
        def evaluate(model):
            assert not model.training and not torch.is_grad_enabled()
            torch.save(model.state_dict(), f"{job.step}.pt")
            return {"loss": torch.tensor(abs(job.step - 4.5) + job.step / 8), "other": 7}
        with shoal.join(model, 16, evaluate=evaluate) as job:
            for batch in job:
                assert model.training
                train(job, batch)
        print("main is", job.is_main, "after", job.step, "of", job.total_steps)
    """
    settings = ["train.eval_every_steps=2", "train.best_metric=loss"]
    output = shoal.start("train", config, *settings, *script(body)).wait()
    run = shoal.run()
    lines = map(json.loads, (run.path / "evaluations.jsonl").read_text().splitlines())
    results = [(line["step"], line["loss"], line["other"]) for line in lines]
    assert results == [(2, 2.75, 7), (4, 1, 7), (6, 2.25, 7)]
    assert "main is True after 6 of 6" in output
    best = dict(torch.load(shoal.folder / "4.pt"))
    torch.testing.assert_close(load_file(run.path / "model/model.safetensors"), best)


def test_loading_ahead_draws_the_same_numbers_in_any_process(shoal, config, script):
    body = """
        def load(indices):
            return indices, x[indices] + torch.randn(len(indices), 3), os.getpid()
        with shoal.join(model, 16, load=load, loaders=int(sys.argv[1])) as job:
            for batch in job:
                indices, rows, pid = batch.data
                assert indices == batch.indices and (pid == os.getpid()) == (sys.argv[1] == "0")
                job.backward(model(rows).square().sum(), count=len(rows))
    """
    inline, ahead = (shoal.train(config, *script(body), n, name=f"run{n}") for n in (0, 2))
    assert len(inline.losses()) == 6
    assert inline.losses() == ahead.losses()


def test_a_compiled_model_and_one_in_16_bits_train_like_the_plain_one(shoal, config, script):
    plain = shoal.train(config, *script("loop()"), name="plain")
    body = """
        model = torch.compile(model, backend="aot_eager")
        loop(model)
    """
    compiled = shoal.train(config, *script(body), name="compiled")
    assert compiled.losses() == pytest.approx(plain.losses(), rel=1e-6)
    assert set(load_file(compiled.path / "model/model.safetensors")) == {"weight", "bias"}
    body = """
        model, x = model.bfloat16(), x.bfloat16()
        loop()
        torch.save(model.state_dict(), "narrow.pt")
    """
    narrow = shoal.train(config, *script(body), name="narrow")
    # The inputs, weights, outputs, squares and sum are each rounded to within 2**-8.
    assert narrow.losses() == pytest.approx(plain.losses(), rel=8 * 2**-8)
    exported = load_file(narrow.path / "model/model.safetensors")
    rounded = {name: tensor.bfloat16() for name, tensor in exported.items()}
    assert exported["weight"].dtype == torch.float32
    torch.testing.assert_close(dict(torch.load(shoal.folder / "narrow.pt")), rounded)


def test_a_worker_with_another_model_or_data_is_refused(shoal, config, join):
    shoal.start("train", config, *ENDLESS)
    join("loop()")
    run = shoal.run()
    run.wait_for_progress()
    body = """
        tries = [(torch.nn.Linear(3, 5), 16), (torch.nn.Linear(3, 2, bias=False), 16), (model, 15)]
        for other, samples in tries:
            try:
                loop(other, samples)
            except shoal.Error as error:
                print("caught", error)
    """
    caught = [line for line in join(body).wait().splitlines() if line.startswith("caught")]
    reasons = [
        "tensor weight, which has shape [5, 3] rather than [2, 3]",
        "tensor bias, which is missing",
        "it has 15 samples and the job 16",
    ]
    for line, reason in zip(caught, reasons, strict=True):
        assert reason in line
    assert "-- python train.py" in shoal.start("worker", "--join", run).wait(2)
    run.wait_for_progress()
    wait_for(lambda: len(shoal.status(run)["workers"]) == 1, "the refused workers to be gone")


def test_an_exception_or_a_signal_hands_the_lease_back(shoal, config, join):
    # With these timeouts, only a worker's own word can free its lease.
    job = shoal.start("train", config, "cluster.workers=0", "cluster.worker_timeout_s=3600")
    body = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with shoal.join(model, 16) as job:
                for batch in job:
                    if job.step == {}:
                        print("holding")
                        {}
                    train(job, batch)
        except BaseException as error:
            print("left on", type(error).__name__)
            time.sleep(3600)
    """
    cases = [(None, "ZeroDivisionError"), (signal.SIGINT, "KeyboardInterrupt")]
    for step, (number, name) in enumerate([*cases, (signal.SIGTERM, "Stopped")], 2):
        # Python would sleep through a signal that came just before one long sleep.
        worker = join(body.format(step, "while True: time.sleep(0.01)" if number else "1 / 0"))
        worker.wait_for_output("holding")
        if number:
            os.kill(worker.pid, number)
        worker.wait_for_output(f"left on {name}")
        shoal.run().wait_for_members("workers", 0)
    join("loop()").wait()
    assert "ZeroDivisionError: division by zero" in job.wait()
    assert shoal.run().steps() == [1, 2, 3, 4, 5, 6]


def test_a_wait_lets_other_threads_run_and_ends_on_ctrl_c(shoal, script):
    body = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        join = shoal.join
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        join(model, 16, address="nowhere", timeout=3600)
    """
    path = {"PYTHONPATH": str(shoal.programs.parent / "python")}
    assert "KeyboardInterrupt" in shoal.spawn(script(body)[1:], path).wait(-signal.SIGINT)


def test_ctrl_c_stops_all_with_a_checkpoint(shoal, config, script):
    words = script("loop(load=len)\nprint('after the loop')")
    job = shoal.start("train", config, "train.epochs=1000000", *words)
    run = shoal.run()
    run.wait_for_progress()
    (worker,) = run.pids("workers")
    os.killpg(job.pid, signal.SIGINT)
    output = job.wait(128 + signal.SIGINT)
    assert "after the loop" not in output
    assert "Traceback" not in output
    assert run.checkpoints() == run.steps()[-1:]
    wait_for(lambda: not is_alive(worker), "the worker's end")


def test_a_server_lost_before_any_checkpoint_replays_from_the_initial_weights(shoal, config, join):
    job = shoal.start("train", config, "cluster.workers=0", "cluster.servers=2")
    body = """
        with shoal.join(model, 16) as job:
            for batch in job:
                while job.step == 4 and not Path("go").exists():
                    time.sleep(0.01)
                train(job, batch)
    """
    worker = join(body)
    run = shoal.run()
    run.wait_for_step(3)
    before, lost = run.losses(), run.pids("servers")[1]
    os.kill(lost, signal.SIGKILL)
    run.wait_for_members("servers", 2, without=[lost])
    (shoal.folder / "go").touch()
    worker.wait()
    job.wait()
    assert run.losses()[:3] == before
    assert run.steps() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("pass", "never got into the job with shoal.join"),
        ("loop()\nraise OSError('full')", "the model is exported, but after its loop"),
    ],
)
def test_a_script_that_fails_outside_its_loop_fails_the_command(
    shoal, config, script, body, message
):
    assert message in shoal.start("train", config, *script(body)).wait(1)


def test_steps_that_count_nothing_are_skipped_without_fault(shoal, config, script):
    body = """
        with shoal.join(model, 16) as job:
            for batch in job:
                if job.step in map(int, sys.argv[1:]):
                    train(job, batch)
                else:
                    job.backward(torch.zeros(()), count=0)
    """
    words = ["train", config, "train.max_skipped_steps=2"]
    assert "step 2 skipped: its count is 0" in shoal.start(*words, *script(body), 1, 5).wait()
    assert shoal.run().steps() == [1, 5]
    assert "a count above 0" in shoal.start(*words, "output_dir=none", *script(body)).wait(1)


def test_stale_steps_that_clear_a_flag_leave_it_clear(shoal, config, script):
    body = """
        model.register_buffer("first", torch.tensor(True))
        Path(f"{os.getpid()}.here").touch()
        while len(list(Path().glob("*.here"))) < 3:
            time.sleep(0.01)
        with shoal.join(model, 16) as job:
            for batch in job:
                model.first.fill_(False)
                time.sleep(0.1)
                train(job, batch)
        assert not model.first
    """
    settings = ["cluster.mode=async", "cluster.workers=3", "train.micro_batch_size=8"]
    run = shoal.train(config, *settings, *script(body))
    assert not load_file(run.path / "model/model.safetensors")["first"]


def test_a_finished_job_runs_the_code_after_the_loop_again(shoal, config, script):
    shoal.start("train", config, *script("loop()\nraise OSError('full')")).wait(1)
    body = """
        time.sleep(4)  # Longer than a finished job waits for a built-in worker.
        assert loop().is_main
        torch.save(model.state_dict(), "last.pt")
    """
    shoal.start("train", config, *script(body)).wait()
    exported = load_file(shoal.run().path / "model/model.safetensors")
    torch.testing.assert_close(dict(torch.load(shoal.folder / "last.pt")), exported, rtol=0, atol=0)
    assert shoal.run().steps() == [1, 2, 3, 4, 5, 6]


def test_a_script_ends_though_a_loader_was_writing(shoal, config, join):
    shoal.start("train", config, *ENDLESS)
    body = """
        import multiprocessing.connection
        def load(indices):
            if not Path("loaded").exists():
                return Path("loaded").touch()
            def send_half(connection, data):
                os.write(connection.fileno(), data[: len(data) // 2])
                Path("half").touch()
                time.sleep(3600)
            multiprocessing.connection.Connection._send = send_half
        with shoal.join(model, 16, load=load, loaders=1) as job:
            for batch in job:
                while not Path("half").exists():
                    time.sleep(0.01)
                sys.exit(7)
    """
    assert "Traceback" not in join(body).wait(7)


def test_the_command_and_the_config_must_agree(shoal, config):
    assert "-- python train.py" in shoal.start("train", config).wait(2)
    assert "no-such-program" in shoal.start("train", config, "--", "no-such-program").wait(2)
    no_dashes = shoal.start("train", config, "python", "mine.py")
    assert "CONFIG -- python" in no_dashes.wait(2)
    built_in = shoal.start("train", shoal.text_job(), "--", sys.executable)
    assert "needs model.type external" in built_in.wait(2)


def test_each_gpu_gets_a_worker_that_sees_only_that_one(shoal, config, script):
    # The driver only counts, so the scripts compute on the CPU.
    driver = Path("tests/parity/libcuda.so.1").absolute()
    body = """
        Path(os.environ["CUDA_VISIBLE_DEVICES"] + ".gpu").write_text(os.environ["SHOAL_DEVICE"])
        while len(list(Path().glob("*.gpu"))) < 2:
            time.sleep(0.01)
        loop(device="cpu")
    """
    gpus = {"LD_LIBRARY_PATH": str(driver.parent), "CUDA_VISIBLE_DEVICES": "3,5"}
    shoal.train(config, *script(body), environment=gpus)
    seen = {path.stem: path.read_text() for path in shoal.folder.glob("*.gpu")}
    assert seen == {"3": "cuda", "5": "cuda"}
