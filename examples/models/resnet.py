"""Classifies images with ResNet-18 on a tensord server, and checks PyTorch agrees.

Its arguments are image files. Without any, it draws a few patterns.
"""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

import tensord as td
from tensord import nn

NAME = "timm/resnet18.a1_in1k"
SIDE = 224


def load(session: td.Session, prefix: str = "resnet.") -> dict[str, td.Array]:
    """Downloads the weights, stores them in the session, and returns them by their own names."""
    from huggingface_hub import hf_hub_download

    names = session.import_file(hf_hub_download(NAME, "model.safetensors"), prefix=prefix)
    return {name.removeprefix(prefix): session[name] for name in names}


def classify(weights: Mapping[str, td.Array], images: td.Array) -> td.Array:
    """Returns the scores of the 1,000 ImageNet classes, for [batch, 3, height, width]."""

    def layer(convolution: str, norm: str, x: td.Array, stride: int, padding: int) -> td.Array:
        x = nn.conv2d(x, weights[f"{convolution}.weight"], stride=stride, padding=padding)
        parts = "running_mean", "running_var", "weight", "bias"
        return nn.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    def block(name: str, x: td.Array, stride: int) -> td.Array:
        y = nn.relu(layer(f"{name}.conv1", f"{name}.bn1", x, stride, 1))
        if stride > 1:
            x = layer(f"{name}.downsample.0", f"{name}.downsample.1", x, stride, 0)
        return nn.relu(layer(f"{name}.conv2", f"{name}.bn2", y, 1, 1) + x)

    x = nn.max_pool2d(nn.relu(layer("conv1", "bn1", images, 2, 3)), 3, stride=2, padding=1)
    for stage in 1, 2, 3, 4:
        x = block(f"layer{stage}.0", x, stride=1 if stage == 1 else 2)
        x = block(f"layer{stage}.1", x, stride=1)
    features = nn.adaptive_avg_pool2d(x, 1)[:, :, 0, 0]
    return nn.linear(features, weights["fc.weight"], weights["fc.bias"])


def in_pytorch() -> Any:
    """Returns the same function as a PyTorch module."""
    import timm

    return timm.create_model(f"hf-hub:{NAME}", pretrained=True).eval()


def patterns() -> dict[str, np.ndarray]:
    y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    drawn = {
        "spiral": np.sin(np.hypot(x, y) * 30 + np.arctan2(y, x)) > 0,
        "grid": (np.sin(x * 40) > 0.9) | (np.sin(y * 40) > 0.9),
        "disc": np.hypot(x, y) < 0.6,
    }
    return {name: np.stack([pattern] * 3, axis=-1) * 255 for name, pattern in drawn.items()}


def main() -> None:
    import torch
    from PIL import Image, ImageOps
    from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo

    pictures = {
        path: np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (SIDE, SIDE)))
        for path in sys.argv[1:]
    } or patterns()
    pixels = np.stack(list(pictures.values())) / 255
    standard = (pixels - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    images = standard.transpose(0, 3, 1, 2).astype(np.float32)
    with td.start_server() as server, td.connect(server.address) as session:
        session.define("classify", functools.partial(classify, load(session)), images[:1])
        logits = session.call("classify", images)
        chances, classes = (np.asarray(x)[:, 0] for x in td.top_k(nn.softmax(logits), 1))
        scores = np.asarray(logits)
    for name, chance, number in zip(pictures, chances, classes, strict=True):
        print(f"{name}: {ImageNetInfo().index_to_description(number)} ({chance:.0%})")

    with torch.inference_mode():
        expected = in_pytorch()(torch.from_numpy(images)).numpy()
    print(f"largest difference from PyTorch: {np.abs(scores - expected).max():.1e}")
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-4)


if __name__ == "__main__":
    main()
