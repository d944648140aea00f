"""Each backbone's tensor names and shapes. A test checks them against torch."""

from collections.abc import Callable

Shapes = dict[str, tuple[int, ...]]

DINOV2_WIDTH = 384
DINOV2_TAPS = (5, 6, 7, 8)
"""The blocks whose output is used, counted from 1. Later blocks are left out."""
CAPSULE_CHANNELS = 128
TINY_CHANNELS = 48


def weighted(name: str, *shape: int) -> Shapes:
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def batch_norm(name: str, width: int) -> Shapes:
    return {f"{name}.{it}": (width,) for it in ("weight", "bias", "running_mean", "running_var")}


def _dinov2() -> Shapes:
    width = DINOV2_WIDTH
    shapes: Shapes = {"model.cls_token": (1, 1, width), "model.pos_embed": (1, 1370, width)}
    shapes |= weighted("model.patch_embed.proj", width, 3, 14, 14)
    for block in (f"model.blocks.{index}" for index in range(max(DINOV2_TAPS))):
        for name, shape in {
            "norm1": (width,),
            "attn.qkv": (3 * width, width),
            "attn.proj": (width, width),
            "norm2": (width,),
            "mlp.fc1": (4 * width, width),
            "mlp.fc2": (width, 4 * width),
        }.items():
            shapes |= weighted(f"{block}.{name}", *shape)
        shapes |= {f"{block}.ls1.gamma": (width,), f"{block}.ls2.gamma": (width,)}
    return shapes


def _resnet(depths: tuple[int, ...], kernels: tuple[int, ...], expansion: int) -> Shapes:
    shapes: Shapes = {"model.conv1.weight": (64, 3, 7, 7)} | batch_norm("model.bn1", 64)
    inputs = 64
    for stage, depth in enumerate(depths):
        width = 64 * 2**stage
        widths = [width] * (len(kernels) - 1) + [width * expansion]
        for block in (f"model.layer{stage + 1}.{index}" for index in range(depth)):
            if inputs != widths[-1]:
                shapes[f"{block}.downsample.0.weight"] = (widths[-1], inputs, 1, 1)
                shapes |= batch_norm(f"{block}.downsample.1", widths[-1])
            for number, (outputs, kernel) in enumerate(zip(widths, kernels, strict=True), 1):
                shapes[f"{block}.conv{number}.weight"] = (outputs, inputs, kernel, kernel)
                shapes |= batch_norm(f"{block}.bn{number}", outputs)
                inputs = outputs
    return shapes


def _capsule_convolutions() -> Shapes:
    return (
        weighted("conv1", 64, 3, 3, 3)
        | batch_norm("norm", 64)
        | weighted("conv2", 64, 64, 3, 3)
        | weighted("conv3", CAPSULE_CHANNELS, 64, 3, 3)
        | weighted("conv4", CAPSULE_CHANNELS, CAPSULE_CHANNELS, 3, 3)
    )


def _tiny() -> Shapes:
    return weighted("conv1", 12, 1, 3, 3) | weighted("conv2", TINY_CHANNELS, 12, 3, 3)


BACKBONES: dict[str, Callable[[], Shapes]] = {
    "dinov2-small": _dinov2,
    "resnet50": lambda: _resnet((3, 4, 6, 3), kernels=(1, 3, 1), expansion=4),
    "resnet18": lambda: _resnet((2, 2, 2, 2), kernels=(3, 3), expansion=1),
    "covid-caps": _capsule_convolutions,
    "tiny": _tiny,
}
