"""Whole jobs on emulated GPUs: precision, the loss scale, memory and failures."""

import json
import re
from pathlib import Path

import pytest

from tests.harness import ENDLESS, Shoal, read_state

PLUGIN = Path("tests/cuda_emulator/libshoal_cuda_emulated.so").absolute()
ON_GPUS = ["cluster.device=cuda", "train.global_batch_size=4", "data.eval="]
TOO_HIGH = ["train.precision=fp16", f"train.loss_scale={2**19}"]


def emulated(gpus=1, **settings):
    named = {f"SHOAL_EMULATED_{name.upper()}": str(value) for name, value in settings.items()}
    return {"SHOAL_CUDA_PLUGIN": str(PLUGIN), "SHOAL_EMULATED_GPUS": str(gpus), **named}


def stored(run, step):
    """Weights and optimizer state, from all files of a checkpoint."""
    return read_state(run.path / f"checkpoints/step-{step}")


@pytest.mark.parametrize("gpus", [1, 2, 3])
def test_an_overflow_skips_the_step_on_all_shards_and_halves_the_scale(shoal, gpus):
    settings = ["cluster.servers=3", "train.max_steps=8", "checkpoint.every_steps=1"]
    settings += ["checkpoint.keep=100", *ON_GPUS, *TOO_HIGH]
    train = shoal.start("train", shoal.text_job(), *settings, environment=emulated(gpus))
    skips = re.findall(
        r"step (\d+) skipped: fp16 overflowed; the loss scale is now (\d+)", train.wait()
    )
    run = shoal.run()
    first = run.metrics()[0]
    assert first["step"] >= 3
    assert skips[: first["step"] - 1] == [
        (str(step), str(2**19 >> step)) for step in range(1, first["step"])
    ]
    assert first["loss_scale"] == 2**19 >> (first["step"] - 1)
    assert stored(run, 1) == stored(run, first["step"] - 1) != stored(run, 8)
    assert not any(stored(run, 1)["first_moment"])
    assert any(stored(run, 8)["first_moment"])


@pytest.mark.parametrize(("start", "end"), [(2**19, 2**16), (2**4, 2**10)])
def test_fp16_gives_equal_bits_on_any_cluster_and_across_a_resume(shoal, start, end):
    config = shoal.text_job()
    settings = [*ON_GPUS, "train.precision=fp16", f"train.loss_scale={start}"]
    settings += ["train.deterministic=true", "train.micro_batch_size=1"]
    settings += ["train.loss_scale_growth_steps=2", "optimizer.schedule=constant"]
    calm = shoal.train(config, *settings, "train.max_steps=14", name="calm", environment=emulated())
    scales = [line["loss_scale"] for line in calm.metrics()]
    assert scales[0] != scales[-1] == end

    shoal.train(config, *settings, "train.max_steps=7", environment=emulated(3))
    longer = ["train.max_steps=14", "--allow-change=train.max_steps", "cluster.servers=2"]
    run = shoal.train(config, *settings, *longer, "cluster.workers=2", environment=emulated(2))
    assert [line["loss_scale"] for line in run.metrics()] == scales
    assert run.weights() == calm.weights()


def test_the_wire_is_fp32_on_one_machine_and_a_resumed_run_keeps_its_own(shoal: Shoal) -> None:
    job = [shoal.text_job(), *ON_GPUS, "cluster.shards_on=cpu", "--allow-change=train.max_steps"]

    def wire(name: str, steps: int, transport: str) -> list[str]:
        settings = [f"train.max_steps={steps}", f"cluster.transport={transport}"]
        run = shoal.train(*job, *settings, name=name, environment=emulated())
        assert run.json("summary.json")["precision"] == "bf16"
        return re.findall(r"\n  wire: (\w+)", (run.path / "config.yaml").read_text())

    assert wire("shared", 1, "auto") == wire("shared", 2, "tcp") == ["fp32"]
    assert wire("narrow", 1, "tcp") == wire("narrow", 2, "auto") == ["bf16"]


def test_a_shard_on_the_host_shares_its_memory_with_the_gpus_where_they_can_pin_it(
    shoal: Shoal,
) -> None:
    job = [shoal.text_job(), *ON_GPUS, "cluster.shards_on=cpu", "train.max_steps=6"]
    job += ["train.deterministic=true", "train.micro_batch_size=1", "checkpoint.every_steps=2"]
    expected = shoal.train(*job, "cluster.transport=tcp", name="tcp", environment=emulated())

    def train(gpus: int, fault: str) -> tuple[str, bool]:
        """Returns the worker's log, and whether more was shared than the pulls can account for."""
        run = shoal.train(*job, name=f"run{fault}", environment=emulated(gpus, fault=fault))
        assert run.weights() == expected.weights()
        log = (run.path / "logs/worker-0.log").read_text()
        ((pulled, shared),) = re.findall(r"pulled (\d+) bytes, pushed \d+; (\d+) went through", log)
        return log, int(shared) > int(pulled)

    log, shares_pushes = train(2, fault="")
    assert shares_pushes
    assert log.count("straight from a server's shared memory") == 1
    assert "cannot pin" not in log
    log, shares_pushes = train(1, fault="no_pinning")
    assert not shares_pushes
    assert log.count("cannot pin the shared memory for gradients") == 1
    assert log.count("cannot pin a server's shared memory") == 1


def test_auto_is_resolved_once_for_the_job(shoal):
    config = shoal.text_job()

    def precision(name, *overrides, **machine):
        run = shoal.train(config, *ON_GPUS, *overrides, name=name, environment=emulated(**machine))
        return run.json("summary.json")["precision"]

    longer = ["train.max_steps=2", "--allow-change=train.max_steps"]
    assert precision("old", "train.max_steps=1", model="t4") == "fp16"
    assert precision("old", *longer) == "fp16"
    assert precision("new", "train.max_steps=1") == "bf16"
    refused = shoal.start(
        "train", config, *ON_GPUS, "output_dir=new", *longer, environment=emulated(model="t4")
    )
    assert "train.precision is bf16, which needs compute capability 8.0" in refused.wait(2)


def test_a_model_from_a_gpu_is_scored_on_a_cpu_with_its_own_config(shoal):
    run = shoal.train(shoal.text_job(), *ON_GPUS, "train.max_steps=1", environment=emulated())
    job = [run.path / "config.yaml", "cluster.device=cpu"]
    shoal.start("eval", *job, "data.eval=dev.tsv").wait()
    assert run.json("eval.json")["samples"] == 37
    assert "give --allow-change train.precision" in shoal.start("train", *job).wait(2)


def test_a_model_is_scored_in_16_bits(shoal):
    config = shoal.text_job()
    run = shoal.train(config, "train.max_steps=40")
    shoal.start("eval", config, "cluster.device=cuda", environment=emulated(2)).wait()
    expected = run.json("summary.json")["eval"]
    assert run.json("eval.json")["loss"] == pytest.approx(expected["loss"], abs=6 * 2**-8)
    assert run.json("eval.json")["loss"] != expected["loss"]


WIDENED_ATTENTION = ["train.recompute_activations=true", "model.config.hidden_size=64"]
WIDENED_ATTENTION += ["model.config.num_attention_heads=4", "model.config.intermediate_size=256"]


# cuBLASLt's workspace takes 32 MiB.
@pytest.mark.parametrize(
    ("mib", "model", "tolerance"),
    [
        (34, ["model.config.intermediate_size=512", "train.precision=fp32"], 1e-5),
        (36, WIDENED_ATTENTION, 2**-8),
    ],
)
def test_too_little_memory_names_a_size_that_fits_and_auto_finds_one(shoal, mib, model, tolerance):
    small = emulated(mib=mib)
    job = [shoal.text_job(), *ON_GPUS, "train.global_batch_size=100", "train.max_steps=1"]
    job += model
    output = shoal.start("train", *job, "train.micro_batch_size=100", environment=small).wait(1)
    assert "4 workers died on step 1 (" in output
    (fitting,) = set(re.findall(r"set a lower train.micro_batch_size: (\d+) fits", output))
    given = shoal.train(*job, f"train.micro_batch_size={fitting}", name="given", environment=small)
    auto = shoal.train(*job, name="auto", environment=small)
    assert auto.losses() == pytest.approx(given.losses(), abs=tolerance)


@pytest.mark.parametrize("gpus", [1, 2])
def test_a_cuda_error_ends_its_worker_and_the_job_goes_on(shoal, gpus):
    job = [shoal.text_job(), *ON_GPUS, *ENDLESS]
    train = shoal.start("train", *job, environment=emulated())
    run = shoal.run()
    run.wait_for_step(1)
    doomed = shoal.start(
        "worker", "--join", run, environment=emulated(gpus, fault="crash", crash_at=600)
    )
    message = f"cuda:{gpus - 1}: work on the GPU failed: an illegal memory access was encountered"
    assert message in doomed.wait(1)
    run.wait_for_progress()
    assert message in train.stop()
    assert run.steps() == list(range(1, len(run.steps()) + 1))
    assert [line["step"] for line in run.metrics()] == list(range(1, len(run.metrics()) + 1))


def test_bert_trains_without_cudnn_and_an_image_model_is_refused(shoal):
    machine = emulated(fault="no_cudnn")
    run = shoal.train(shoal.text_job(), *ON_GPUS, "train.max_steps=2", environment=machine)
    assert run.json("summary.json")["steps"] == 2
    images = [shoal.picture_job(), "output_dir=images", "cluster.device=cuda"]
    train = shoal.start("train", *images, environment=machine)
    train.wait_for_output("convolutions need cuDNN")
    assert "will not be trained on: convolution of " in train.output


def doctor(shoal, *flags, status=0, gpus=1, **machine):
    """Returns the report, and for each case's "CHECK: NAME" its failure or an empty string."""
    process = shoal.start("doctor", "--json", *flags, environment=emulated(gpus, **machine))
    output = process.wait(status)
    report = json.JSONDecoder().raw_decode(output, output.index("{\n"))[0]
    checks = report["checks"]
    return report, {f"{c['name']}: {x['name']}": x["detail"] for c in checks for x in c["cases"]}


def failed(cases):
    return [name for name, failure in cases.items() if failure]


def test_the_doctor_checks_each_precision_that_a_gpu_has(shoal):
    report, _ = doctor(shoal, gpus=2, model="t4")
    assert [gpu["precisions"] for gpu in report["gpus"]] == [["fp32", "fp16"]] * 2
    alone = ["{} in fp32 against the CPU", "{} in fp16 against the CPU", "sums on {}"]
    alone.append("a shard on {} against one on the host")
    assert [check["name"] for check in report["checks"] if check["passed"]][1:] == [
        *(name.format(f"cuda:{gpu}") for gpu in [0, 1] for name in alone),
        "NCCL's sums across 2 GPUs",
        "a shard across 2 GPUs against one on the host",
    ]
    refused = shoal.start("doctor", "--precision=bf16", environment=emulated(model="t4"))
    assert "--precision bf16: no chosen GPU has it" in refused.wait(2)


def test_the_doctor_names_what_is_wrong_and_goes_on(shoal):
    output = shoal.start("doctor", "--case=linear", environment=emulated(fault="tf32")).wait(1)
    assert "FAILED: cuda:0 in fp32 against the CPU\n  y of LinearForward" in output
    assert "passed: cuda:0 in bf16" in output


@pytest.mark.parametrize(
    ("fault", "gpus", "users"),
    [
        ("no_cudnn", 1, "cuda:0 in .*convolution"),
        ("no_cublas", 1, "cuda:0 in .*(linear|decoding)"),
        ("nccl_error", 2, "across 2 GPUs"),
        ("nccl_wrong_sum", 2, "across 2 GPUs"),
    ],
)
def test_a_broken_library_fails_only_the_cases_that_use_it(shoal, fault, gpus, users):
    listed = doctor(shoal, "--list", "--precision=bf16", gpus=gpus)[0]["cases"]
    _, cases = doctor(shoal, "--precision=bf16", status=1, gpus=gpus, fault=fault)
    assert list(cases) == listed
    assert failed(cases) == [name for name in listed if re.search(users, name)]


def test_the_doctor_goes_on_in_a_new_process_after_an_illegal_address(shoal):
    # The fault comes at that launch of each process, and lasts until the process ends.
    flags = ["--precision=bf16", "--case=cuda:0 in"]
    _, cases = doctor(shoal, *flags, status=1, fault="crash", crash_at=100)
    assert 0 < len(failed(cases)) < len(cases) / 3
    assert all("an illegal memory access" in cases[name] for name in failed(cases))


def test_the_doctor_goes_on_after_its_process_dies(shoal):
    # With this setting the emulator aborts at each launch.
    _, cases = doctor(shoal, "--case=converting", status=1, order="neither")
    assert [failure[:34] for failure in cases.values()] == [
        "",
        *["its process was ended by signal 6 "] * 4,
    ]


def test_the_doctor_gives_up_on_a_case_that_hangs(shoal):
    flags = ["--precision=fp32", "--case=cuda:0 in*activation", "--timeout=1"]
    _, cases = doctor(shoal, *flags, status=1, fault="hang")
    assert [failure[:7] for failure in cases.values()] == ["no resu"] * 2 + ["not run"] * 2


@pytest.mark.parametrize(
    ("fault", "precision", "shape"),
    [
        ("tf32", "fp32", "5 rows, 30522 to 7"),
        ("dropped_term", "fp32", "16500 rows"),
        ("dropped_term", "bf16", "16500 rows"),
    ],
)
def test_a_planted_fault_shows_in_long_sums(shoal, fault, precision, shape):
    flags = ["--thorough", f"--precision={precision}", f"--case=cuda:0*linear, {shape}"]
    _, cases = doctor(shoal, *flags, status=1, fault=fault)
    assert failed(cases) == list(cases)
    assert all(" instead of " in failure for failure in cases.values())


def test_cases_of_real_size_are_reduced_for_the_emulator(shoal):
    flags = ["--thorough", "--case=real size"]
    _, cases = doctor(shoal, *flags)
    assert all(": real size, reduced for the emulator: " in name for name in cases)
    assert sum(name.endswith("a step of BERT") for name in cases) == 4
    flags = ["--thorough", "--case=a step of BERT", "--precision=fp16"]
    (failure,) = doctor(shoal, *flags, status=1, fault="dropped_term")[1].values()
    assert failure.startswith("the gradient is off by")


def test_the_benchmark_times_each_operation_and_the_shard(shoal):
    benchmark = doctor(shoal, "--benchmark", "--calls=2")[0]["benchmark"]
    assert (benchmark["precision"], benchmark["emulated"]) == ("bf16", True)
    timings = {timing["name"]: timing for timing in benchmark["timings"]}
    assert list(timings) == doctor(shoal, "--benchmark", "--list")[0]["cases"]
    methods = {name.split()[0] for name in timings}
    assert {"AttentionBackward", "Decode", "ConvolutionForward", "ShardStore::Update"} <= methods
    product = timings["LinearForward 16x32x96"]
    assert product["flops_per_second"] * product["seconds"] == pytest.approx(2 * 16 * 32 * 96)
    values = 16 * 32 + 32 * 96 + 96 + 16 * 96
    assert product["bytes_per_second"] * product["seconds"] == pytest.approx(2 * values)


def test_the_benchmark_goes_on_after_a_failure(shoal):
    flags = ["--benchmark", "--calls=1", "--case=convolutionforward", "--case=*Pool*ward"]
    output = shoal.start("doctor", *flags, environment=emulated(fault="no_cudnn")).wait(1)
    assert "emulated: the sizes are small and the times mean nothing" in output
    assert len(re.findall(r"^ConvolutionForward .* FAILED: ", output, re.MULTILINE)) == 2
    assert len(re.findall(r"^\w+Pool\w+ .* GB/s$", output, re.MULTILINE)) == 4
