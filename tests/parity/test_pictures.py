"""What a model is given of a picture, against Pillow and torchvision; and timm's ResNet-50."""

import json
import subprocess

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageOps
from torchvision import transforms

PRETRAINED = "timm/resnet50.a1_in1k"


def photo(height, width, seed=0):
    """Smooth, with no symmetry."""
    coarse = np.random.default_rng(seed).integers(256, size=(5, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def as_seen(path):
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    image = image.convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


@pytest.fixture
def given(samples_tool, tmp_path):
    """Returns the bytes that a model gets from the pictures in tmp_path/data/a, and their paths."""
    for name in "ab":
        (tmp_path / "data" / name).mkdir(parents=True)
    photo(9, 9).save(tmp_path / "data/b/other.png")
    (tmp_path / "job.yaml").write_text(
        "output_dir: run\nmodel: {type: convnet}\n"
        "data: {train: data, shuffle: false, cache_dir: cache}\n"
        "train: {global_batch_size: 1000, max_steps: 1}\n"
    )

    def read(size, *settings):
        command = [samples_tool, "train", "job.yaml", f"data.image_size={size}", *settings]
        batch = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=60))
        images = np.array(batch["pixels"]).reshape(-1, size, size, 3)[:-1]
        return zip(images, sorted((tmp_path / "data/a").iterdir()), strict=True)

    return read


def test_each_kind_of_file_looks_as_in_pillow(given, tmp_path):
    folder, image = tmp_path / "data/a", photo(24, 24)
    clear = image.convert("RGBA")
    clear.putalpha(photo(24, 24, seed=1).convert("L"))
    for mode in ("1", "L", "P", "RGB"):
        image.convert(mode).save(folder / f"{mode}.png")
    for mode in ("LA", "RGBA"):
        clear.convert(mode).save(folder / f"{mode}.PNG")
    image.quantize(7).save(folder / "clear palette.png", transparency=2)
    Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * 251).save(folder / "16.png")
    for mode in ("L", "RGB", "CMYK"):
        image.convert(mode).save(folder / f"{mode}.JPG")
    Image.merge("CMYK", clear.split()).save(folder / "black ink.jpeg")
    image.save(folder / "progressive.jpg", progressive=True, subsampling=0)
    image.save(folder / "a PNG.jpg", format="PNG")
    for pixels, path in given(24):
        assert np.abs(pixels - np.asarray(as_seen(path))).max() <= 1, path


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("fraction", [1, 0.875])
def test_turning_resizing_and_cropping_give_torchvisions_bytes(
    given, tmp_path, interpolation, fraction
):
    generator = np.random.default_rng(1)
    for number in range(32):
        exif = Image.Exif()
        exif.endian = "<>"[number // 16]
        exif[0x112] = 1 + number % 8
        noise = generator.integers(
            256, size=(*generator.integers(1, 120, size=2), 3), dtype=np.uint8
        )
        Image.fromarray(noise).save(
            tmp_path / f"data/a/{number}.{'png' if number // 8 % 2 else 'jpg'}", exif=exif
        )
    mode = transforms.InterpolationMode(interpolation)
    theirs = transforms.Compose(
        [transforms.Resize(int(27 / fraction), mode), transforms.CenterCrop(27)]
    )
    for pixels, path in given(
        27, f"data.interpolation={interpolation}", f"data.center_fraction={fraction}"
    ):
        assert np.array_equal(pixels, np.asarray(theirs(as_seen(path)))), path


def test_pretrained_resnet50_gives_timms_logits(shoal, record_property):
    folder = shoal.folder / "pictures"
    folder.mkdir()
    for number, shape in enumerate([(224, 224), (375, 500), (640, 427), (32, 32)]):
        photo(*shape, seed=number).save(folder / f"{number}.jpg")
    config = {"output_dir": "run", "model": {"type": "resnet50", "pretrained": PRETRAINED}}
    arguments = [
        "--input",
        folder,
        "--output=out.jsonl",
        "cluster.device=cpu",
        "data.cache_dir=cache",
    ]
    online = {"HF_HUB_OFFLINE": "0"}
    process = shoal.start("predict", shoal.write_config(config), *arguments, environment=online)
    if process.popen.wait(600) == 1 and "cannot download" in process.output:
        pytest.skip(f"{PRETRAINED} cannot be downloaded: {process.output}")
    process.wait()
    lines = list(map(json.loads, (shoal.folder / "out.jsonl").read_text().splitlines()))

    model = timm.create_model(f"hf-hub:{PRETRAINED}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        logits = model(torch.stack([transform(as_seen(line["id"])) for line in lines]))
    ours = torch.tensor([list(line["scores"].values()) for line in lines]).log()
    error = (ours - logits.log_softmax(1)).abs().max().item()
    record_property("log-probabilities", f"{error:.1e}")
    assert len(lines) == 4
    assert error <= 1e-4
    assert [line["label"] for line in lines] == [f"LABEL_{i}" for i in logits.argmax(1).tolist()]
