"""ResNet-50, the CP3Net paper's backbone, and ResNet-18."""

from itertools import pairwise
from typing import Literal, cast

import timm
from timm.models.resnet import ResNet as TimmResNet
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from shared.networks.backbone import Backbone


class ResNet(Backbone):
    def __init__(self, name: Literal["resnet50", "resnet18"]) -> None:
        super().__init__()
        self.model = cast(TimmResNet, timm.create_model(name, num_classes=0))

    def feature_maps(self, images: Tensor) -> Tensor:
        return self.model.forward_features(images)

    def fold(self) -> None:
        for module in list(self.modules()):
            for (name, layer), (next_name, norm) in pairwise(list(module.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(module, name, fuse_conv_bn_eval(layer, norm))
                    setattr(module, next_name, nn.Identity())
