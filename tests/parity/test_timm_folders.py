"""timm opens the folder of a ResNet's export, and predicts what Shoal does."""

import json

import pytest
import timm
import torch
from PIL import Image


@pytest.mark.parametrize(
    ("kind", "depths"),
    [("resnet50", [1, 1]), ("resnet101", [1, 1, 2, 1]), ("resnet101_v2", [1, 1])],
    ids=str,
)
def test_timm_opens_the_export(shoal, kind, depths):
    job = [shoal.picture_job(kind, depths), "data.mean=[0.4]", "optimizer.lr=0.001"]
    export = shoal.train(*job, "train.max_steps=1").path / "model"
    shoal.start("predict", *job, "--input=pictures/val", "--output=out.jsonl").wait()
    lines = list(map(json.loads, (shoal.folder / "out.jsonl").read_text().splitlines()))

    model = timm.create_model(f"local-dir:{export}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        logits = model(torch.stack([transform(Image.open(line["id"])) for line in lines]))
    names = model.pretrained_cfg["label_names"]
    ours = torch.tensor([[line["scores"][name] for name in names] for line in lines])
    assert len(lines) == 12
    assert (ours - logits.softmax(1)).abs().max() <= 1e-5
    assert timm.create_model(f"local-dir:{export}", pretrained=True, num_classes=5).num_classes == 5
