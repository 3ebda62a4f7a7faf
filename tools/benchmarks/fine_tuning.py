"""The accuracy of configs/pictures.yaml in Shoal, and of the same recipe in timm and torchvision.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/fine_tuning.py FOLDER

FOLDER has `train` and `test`, each with a folder for each class.
"""

import argparse
import json
import math
from pathlib import Path

import timm
import torch
import transformers
from support import ROOT, command_line, install, new_folder, output_of
from torch import nn
from torchvision import datasets, transforms


def in_shoal(shoal: Path, options: argparse.Namespace, seed: int) -> float:
    run = new_folder() / "run"
    settings = {
        "output_dir": run,
        "seed": seed,
        "data.train": options.folder / "train",
        "data.eval": options.folder / "test",
        "data.eval_fraction": "",
        "data.image_size": options.size,
        "train.epochs": options.epochs,
        "train.eval_every_steps": 10**9,
        "cluster.device": "cpu",
    }
    overrides = [f"{key}={value}" for key, value in settings.items()]
    output_of(shoal, "train", ROOT / "configs/pictures.yaml", *overrides)
    return float(json.loads((run / "summary.json").read_text())["eval"]["accuracy"])


def in_pytorch(options: argparse.Namespace, seed: int) -> float:
    torch.manual_seed(seed)
    bicubic = transforms.InterpolationMode.BICUBIC
    finish = [
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    crops = {
        "train": [
            transforms.RandomResizedCrop(options.size, (0.5, 1), interpolation=bicubic),
            transforms.RandomHorizontalFlip(),
        ],
        "test": [
            transforms.Resize(int(options.size / 0.95), bicubic),
            transforms.CenterCrop(options.size),
        ],
    }
    train, test = (
        torch.utils.data.DataLoader(
            datasets.ImageFolder(options.folder / split, transforms.Compose([*crop, *finish])),
            32,
            shuffle=True,
        )
        for split, crop in crops.items()
    )
    classes = len(train.dataset.classes)
    model = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True, num_classes=classes)
    model = model.to(memory_format=torch.channels_last)
    groups = [
        {
            "params": [weight],
            "lr": 5e-3 if name.startswith("fc.") else 5e-4,
            "weight_decay": 0.05 if weight.ndim > 1 else 0,
        }
        for name, weight in model.named_parameters()
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    steps = options.epochs * len(train)
    scheduler = transformers.get_scheduler("cosine", optimizer, math.ceil(0.1 * steps), steps)
    for _ in range(options.epochs):
        for images, labels in train:
            nn.functional.cross_entropy(model(images), labels, label_smoothing=0.1).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
    model.eval()
    with torch.no_grad():
        right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in test)
    return float(right / len(test.dataset))


if __name__ == "__main__":
    parser = command_line(__doc__, size=96, epochs=2, seeds=4)
    parser.add_argument("folder", type=Path)
    options, shoal = parser.parse_args(), install()
    for seed in range(options.seeds):
        ours, theirs = in_shoal(shoal, options, seed), in_pytorch(options, seed)
        print(f"seed {seed}: Shoal {ours:.3f}, PyTorch {theirs:.3f}", flush=True)
