"""shoal doctor with no GPU. test_gpus.py has the rest."""

import json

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
