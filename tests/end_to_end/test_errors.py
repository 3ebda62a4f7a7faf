"""Bad input gets one clear message and the documented exit status."""

import socket

import pytest


def error_of(process, status=2):
    errors = [line for line in process.wait(status).splitlines() if line.startswith("error: ")]
    assert len(errors) == 1, process.output
    return errors[0]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("train.max_step=3", 'unknown key "train.max_step"; the nearest is train.max_steps'),
        ("optimizer.lr=fast", "command line: optimizer.lr: expected a number"),
        ("data.train=absent.tsv", "absent.tsv"),
        ("data.text=[sentance]", '"sentance"'),
        ("data.labels=[low,mid]", 'label "high" is not one of: low, mid'),
        ("model.pretrained=./absent", "absent"),
        ("model.config.hidden_size=33", "hidden_size"),
        ("optimizer.groups=[{match: 'head.*'}]", '"head.*" matches no tensor'),
        ("cluster.device=cuda", "device cuda was asked for, but"),
        ("train.precision=bf16", "command line: train.precision is bf16, which needs a GPU"),
        ("output_dir=train.tsv", "train.tsv"),
        ("cluster.replicas=2", "needs at least 2 in"),
        ("--allow-change=optimizer.rate", "unknown key"),
        ("--fast", 'unknown flag "--fast"'),
    ],
)
def test_bad_input_exits_with_2(shoal, override, expected):
    environment = {"CUDA_VISIBLE_DEVICES": ""}
    train = shoal.start(
        "train", shoal.text_job(), "cluster.workers=2", override, environment=environment
    )
    assert expected in error_of(train)


def test_a_bad_row_is_named_and_the_corrected_job_runs(shoal):
    config = shoal.text_job()
    data = shoal.folder / "dev.tsv"
    good = data.read_text()
    data.write_text(good + "w1 w2\t\x1b[2Jlwo\n")
    assert 'dev.tsv:39: label "\\x1b[2Jlwo"' in error_of(shoal.start("train", config))
    data.write_text(good)
    assert len(shoal.train(config, "train.max_steps=2").metrics()) == 2


@pytest.mark.parametrize("target", ["127.0.0.1", "7000", "tcp://127.0.0.1:7000"])
def test_a_mistyped_address_is_not_awaited_as_a_folder(shoal, target):
    assert "expected HOST:PORT" in error_of(shoal.start("worker", "--join", target))


def test_a_failed_start_leaves_a_finished_run_finished(shoal):
    config = shoal.text_job()
    run = shoal.train(config)
    assert "absent.tsv" in error_of(shoal.start("train", config, "data.eval=absent.tsv"))
    assert shoal.status(run)["state"] == "finished"


def test_a_busy_port_is_named(shoal):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        address = f"127.0.0.1:{busy.getsockname()[1]}"
        train = shoal.start("train", shoal.text_job(), "--listen", address)
        assert f"cannot listen on {address}: Address already in use" in error_of(train, 1)


def test_another_jobs_results_and_the_users_files_are_never_overwritten(shoal):
    config = shoal.text_job()
    run = shoal.train(config, "train.max_steps=2")
    weights = run.weights()
    other = shoal.start("train", config, "train.max_steps=2", "seed=1")
    assert "holds another job, whose seed is 0 rather than 1" in error_of(other)
    assert run.weights() == weights

    own = shoal.folder / "config.yaml"
    own.write_text(config.read_text())
    assert "that Shoal did not write" in error_of(shoal.start("train", own, "output_dir=."))
    assert own.read_text() == config.read_text()


@pytest.mark.parametrize(
    "command", [[], ["train"], ["status"], ["scale"], ["export"], ["server"], ["worker"]]
)
def test_help_and_version_work_everywhere(shoal, command):
    assert shoal.start(*command, "--help").wait().startswith("Usage:")
    assert shoal.start(*command, "--version").wait().startswith("shoal 0.")
    assert "--help" in error_of(shoal.start(*command))
