"""Trains a small denoising diffusion model (Ho et al. 2020) on Fashion-MNIST, and draws samples."""

import gzip
import math
import os
from pathlib import Path

import shoal
import torch
from torch import Tensor, nn
from torchvision.utils import save_image

LEVELS = 100  # Of noise.
WIDTH = 32


def fashion_mnist() -> Tensor:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    for folder in [cache / "shoal/fashion_mnist", Path("/usr/share/datasets/fashion-mnist")]:
        if (file := folder / "train-images-idx3-ubyte.gz").exists():
            pixels = bytearray(gzip.decompress(file.read_bytes()))
            return torch.frombuffer(pixels, dtype=torch.uint8, offset=16).view(-1, 1, 28, 28)
    raise SystemExit("Fashion-MNIST is not in the cache; `shoal prepare quickstart` fetches it")


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.level = nn.Linear(WIDTH, width)
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(8, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1))
            for _ in range(2)
        )

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        return x + self.second(self.first(x) + self.level(level)[..., None, None])


class Denoiser(nn.Module):  # type: ignore[misc]
    """A U-Net that predicts the velocity (Salimans and Ho 2022) of a noisy picture."""

    def __init__(self) -> None:
        super().__init__()
        self.level = nn.Sequential(nn.Linear(2, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
        self.enter = nn.Conv2d(1, WIDTH, 4, stride=2, padding=1)
        self.down = nn.Conv2d(WIDTH, 2 * WIDTH, 4, stride=2, padding=1)
        self.up = nn.ConvTranspose2d(2 * WIDTH, WIDTH, 4, stride=2, padding=1)
        self.leave = nn.ConvTranspose2d(WIDTH, 1, 4, stride=2, padding=1)
        self.blocks = nn.ModuleList(Block(k * WIDTH) for k in [1, 2, 2, 1])

    def forward(self, noisy: Tensor, angle: Tensor) -> Tensor:
        level = self.level(torch.cat([angle.cos(), angle.sin()], 1).flatten(1))
        wide = self.blocks[0](self.enter(noisy), level)
        narrow = self.blocks[2](self.blocks[1](self.down(wide), level), level)
        return self.leave(self.blocks[3](wide + self.up(narrow), level))


def load(indices: list[int]) -> Tensor:
    return images[indices] / 127.5 - 1


def sample(count: int) -> Tensor:
    """Goes from noise, at a right angle, to pictures, at an angle of 0."""
    x, turn = torch.randn(count, 1, 28, 28, device=job.device), math.pi / 2 / LEVELS
    for level in range(LEVELS, 0, -1):
        angle = torch.full((count, 1, 1, 1), level * turn, device=job.device)
        x = math.cos(turn) * x - math.sin(turn) * model(x, angle)
    return x


images = fashion_mnist()
torch.manual_seed(0)
model = Denoiser()

with shoal.join(model, num_samples=len(images), load=load, loaders=1) as job:
    for batch in job:
        clean = batch.data.to(job.device)
        # The generator is seeded for each batch, so the noise is the same on any worker.
        noise = torch.randn_like(clean)
        angle = torch.rand(len(clean), 1, 1, 1, device=job.device) * math.pi / 2
        with job.autocast():
            velocity = model(angle.cos() * clean + angle.sin() * noise, angle)
        errors = velocity - (angle.cos() * noise - angle.sin() * clean)
        job.backward(errors.square().mean((1, 2, 3)).sum(), count=len(clean))

if job.is_main:
    with torch.no_grad():
        save_image(sample(64), job.output_dir / "samples.png", normalize=True, value_range=(-1, 1))
    print(f"64 samples are in {job.output_dir / 'samples.png'}")
