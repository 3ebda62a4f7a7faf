"""shoal doctor with no GPU. test_gpus.py has the rest."""

import json

import pytest

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_it_checks_the_cpu_and_says_why_no_gpu(shoal):
    output = shoal.start("doctor", environment=NO_GPU).wait()
    assert "passed: the CPU's kernels" in output
    assert "No GPU is checked, because " in output
    assert "cuda:0 in" not in output


def test_the_thorough_check_passes_on_the_cpu(shoal):
    report = json.loads(shoal.start("doctor", "--device=cpu", "--thorough", "--json").wait())
    assert [check["passed"] for check in report["checks"]] == [True]
    assert report["gpus"] == []
    assert {"oneDNN", "ZeroMQ"} <= report["libraries"].keys()


def test_a_gpu_that_was_asked_for_and_is_absent_is_an_error(shoal):
    doctor = shoal.start("doctor", "--device", "cuda", environment=NO_GPU)
    assert "device cuda was asked for, but" in doctor.wait(2)


def test_a_pattern_chooses_among_the_listed_cases(shoal):
    def report(*flags):
        return json.loads(shoal.start("doctor", "--device=cpu", "--json", *flags).wait())

    wanted = [name for name in report("--list")["cases"] if "attention" in name or "zero" in name]
    (check,) = report("--case=ATTENTION*heads", "--case", "zero")["checks"]
    assert [f"{check['name']}: {case['name']}" for case in check["cases"]] == wanted


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--case=no such thing", "--case matches nothing"),
        ("--precision=fp8", "is not one of: fp32, tf32, bf16, fp16"),
        ("--benchmark", "--benchmark needs a GPU, but the CPU was asked for"),
        ("--child=0,file", "only for the processes that the doctor starts"),
    ],
)
def test_a_flag_that_cannot_be_followed_is_an_error(shoal, flag, message):
    assert message in shoal.start("doctor", "--device=cpu", flag).wait(2)
