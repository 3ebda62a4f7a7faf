"""Chooses a worker's device, and sets PyTorch up for the job's arithmetic."""

import os

import torch

from shoal._errors import Error, Refusal


def choose_device(
    requested: str | torch.device | None, job_device: str, model: torch.nn.Module
) -> torch.device:
    """`job_device` is cluster.device. A model that is on a GPU already stays on that one."""
    name = requested or os.environ.get("SHOAL_DEVICE") or job_device
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if device.type != "cuda":
        raise ValueError(f"device must be cpu or cuda, not {device}")
    if not torch.cuda.is_available():
        raise Error("this PyTorch finds no GPU; install a CUDA build, or set cluster.device=cpu")
    if device.index is None:
        held = (parameter.device for parameter in model.parameters() if parameter.is_cuda)
        device = next(held, torch.device("cuda", torch.cuda.current_device()))
    torch.cuda.set_device(device)
    return device


def set_arithmetic(device: torch.device, precision: str, deterministic: bool) -> None:
    if precision == "tf32":
        if device.type != "cuda":
            raise Refusal("train.precision is tf32, which needs a GPU")
        torch.set_float32_matmul_precision("high")
    if device.type == "cuda":
        # PyTorch's default is true fp32 in products, but TF32 in convolutions and RNNs.
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
    if not deterministic:
        return
    # `shoal train` and `shoal worker` have set this already, before the script's first product.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = False
    if device.type == "cpu":
        torch.set_num_threads(1)  # PyTorch's sums follow the number of threads.


def describe_kernels(device: torch.device) -> str:
    """Names what decides the last bits of this worker's arithmetic."""
    if device.type == "cuda":
        return f"PyTorch {torch.__version__} on {torch.cuda.get_device_name(device)}"
    return f"PyTorch {torch.__version__} on a CPU with {torch.backends.cpu.get_cpu_capability()}"


def describe(device: torch.device) -> str:
    threads = torch.get_num_threads()
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    else:
        hardware = f"CPU, {threads} thread{'s' if threads > 1 else ''}"
    return f"{hardware}, PyTorch {torch.__version__}"
