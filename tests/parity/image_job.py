"""A network with batch norm, as torchvision or timm builds it, and a job on noise for it."""

import copy
import struct

import torch
from safetensors.torch import save_file
from timm.layers import BatchNormAct2d, create_conv2d
from timm.models.resnetv2 import ResNetV2
from torch import nn
from torchvision.models import MobileNetV2, ResNet
from torchvision.models.resnet import Bottleneck

from tests.parity.jobs import Job
from tests.parity.kinks import move_clear_of_kinks, put_channels_between_kinks, require_clearance
from tests.parity.outcome import Outcome

CLASSES = 7
DEPTHS = {
    "mobilenet_v2": [1, 2, 3, 4, 3, 3, 1],
    "resnet50": [3, 4, 6, 3],
    "resnet101": [3, 4, 23, 3],
    "resnet101_v2": [3, 4, 23, 3],
}
# Each has blocks with each kind of shortcut, and one with a stride.
SHALLOW = {"mobilenet_v2": [1, 2], "resnet50": [2, 1], "resnet101_v2": [2, 1]}
MOBILENET_STAGES = [
    (1, 16, 1),
    (6, 24, 2),
    (6, 32, 2),
    (6, 64, 2),
    (6, 96, 1),
    (6, 160, 2),
    (6, 320, 1),
]
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def make_network(kind, depths):
    widths = [256 << stage for stage in range(len(depths))]
    if kind == "mobilenet_v2":
        stages = [[t, c, n, s] for (t, c, s), n in zip(MOBILENET_STAGES, depths, strict=False)]
        return MobileNetV2(CLASSES, inverted_residual_setting=stages, dropout=0)
    if kind == "resnet101_v2":
        return ResNetV2(
            depths,
            widths,
            num_classes=CLASSES,
            zero_init_last=False,
            conv_layer=create_conv2d,
            norm_layer=BatchNormAct2d,
        )
    model = ResNet(Bottleneck, [*depths, 1, 1, 1][:4])
    for stage in range(len(depths), 4):
        setattr(model, f"layer{stage + 1}", nn.Identity())
    model.fc = nn.Linear(widths[-1], CLASSES)
    return model


def norms_of(model):
    return [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]


def state_of(model):
    return {name: value for name, value in model.state_dict().items() if value.is_floating_point()}


class ImageJob(Job):
    """One step of plain SGD, at a rate so large that the change of a weight keeps its digits."""

    def __init__(self, folder, kind, depths=None, *, seed=0, side=32, rows=4, **train):
        torch.manual_seed(seed)
        self.model = make_network(kind, depths or DEPTHS[kind])
        self.imitate_training(side)
        (folder / "initial").mkdir(parents=True)
        self.weights_file = folder / "initial/model.safetensors"
        save_file(self.model.state_dict(), self.weights_file)

        pixels = torch.randint(256, (rows, side, side, 3), dtype=torch.uint8)
        labels = torch.randperm(max(rows, CLASSES))[:rows] % CLASSES
        self.samples = list(
            zip((pixels.permute(0, 3, 1, 2) / 255 - MEAN) / STD, labels, strict=True)
        )
        images = folder / "train-images-idx4-ubyte"
        images.write_bytes(struct.pack(">5I", 0x804, *pixels.shape) + pixels.numpy().tobytes())
        labels_file = folder / "train-labels-idx1-ubyte"
        labels_file.write_bytes(struct.pack(">2I", 0x801, rows) + bytes(labels.tolist()))
        self.config = {
            "model": {"type": kind, "pretrained": str(folder / "initial"), "dropout": 0},
            "data": {
                "train": str(images),
                "labels": list("abcdefg"),
                "image_size": side,
                "shuffle": False,
            },
            "train": {"global_batch_size": rows, "max_steps": 1, **train},
            "optimizer": {
                "type": "sgd",
                "lr": 1024,
                "weight_decay": 0,
                "clip_norm": 0,
                "schedule": "constant",
            },
            "cluster": {"device": "cpu"},
        }
        if depths:
            self.config["model"]["config"] = {"depths": depths}

    @torch.no_grad()
    def imitate_training(self, side):
        """As initialised, norms would hide mistakes, and their statistics fit no activations."""
        for name, weight in self.model.named_parameters():
            if weight.ndim == 1:
                weight += 0.2 * torch.randn_like(weight)
            # As after training, a block adds little to its shortcut. Else each multiplies rounding.
            if name.endswith(("bn3.weight", "conv.3.weight")) or (
                name.startswith("stages.") and "conv3" in name
            ):
                weight *= 0.2
        for norm in norms_of(self.model):
            norm.momentum = 1
        self.model.train()(torch.randn(16, 3, side, side))

    def in_its_mode(self, model):
        return model.train("*.running_*" not in self.config["model"].get("freeze", []))

    def clear_of_kinks(self):
        """Returns the job, changed so that rounding flips no ReLU. PyTorch's run checks that."""
        if self.config["train"]["max_steps"] == 1:
            images = torch.stack([image for image, _ in self.samples])
            move_clear_of_kinks(self.in_its_mode(self.model), images)
        else:
            put_channels_between_kinks(self.model)
        require_clearance(self.model)
        save_file(self.model.state_dict(), self.weights_file)
        return self

    def train_in_pytorch(self):
        """Returns the Outcome, computed in fp64."""
        model = self.in_its_mode(copy.deepcopy(self.model).double())
        settings, train = self.config["optimizer"], self.config["train"]
        decay = settings["weight_decay"]
        groups = [{"params": [p], "weight_decay": decay * (p.ndim > 1)} for p in model.parameters()]
        extras = {key: settings[key] for key in ("momentum", "nesterov") if key in settings}
        optimizer = torch.optim.SGD(groups, lr=settings["lr"], **extras)
        buffers = [b for b in model.buffers() if b.is_floating_point()]
        for norm in norms_of(model):
            norm.momentum = 0.1
        listed = train.get("class_weights", {})
        weight = torch.tensor([listed.get(name, 1) for name in self.config["data"]["labels"]])
        smoothing = train.get("label_smoothing", 0)
        summed_loss = nn.CrossEntropyLoss(
            weight.double(), reduction="sum", label_smoothing=smoothing
        )
        lines = []
        for _, batch in zip(range(train["max_steps"]), self.batches(), strict=False):
            optimizer.zero_grad()
            # Each micro-batch moves the statistics from where they were, and these are averaged.
            before = [buffer.clone() for buffer in buffers]
            after = [torch.zeros_like(buffer) for buffer in buffers]
            images, labels = map(torch.stack, zip(*batch, strict=True))
            size, total = train.get("micro_batch_size", len(batch)), 0
            for some, theirs in zip(images.double().split(size), labels.split(size), strict=True):
                share = len(some) / len(batch)
                loss = summed_loss(model(some), theirs) / weight[labels].sum()
                loss.backward()
                total += loss.item()
                for buffer, start, mean in zip(buffers, before, after, strict=True):
                    mean += share * buffer
                    buffer.copy_(start)
            for buffer, mean in zip(buffers, after, strict=True):
                buffer.copy_(mean)
            norm = nn.utils.clip_grad_norm_(model.parameters(), settings["clip_norm"] or torch.inf)
            lines.append(
                {
                    "loss": total,
                    "grad_norm": norm.item(),
                    "lr": settings["lr"],
                    "samples": len(batch),
                }
            )
            optimizer.step()
        return Outcome(lines, state_of(model))
