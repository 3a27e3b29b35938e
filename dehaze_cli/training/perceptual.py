"""The CAE paper's loss (eq. 2 to 4): L2 on pixels, on VGG-16's conv3_1 features, and on their Gram matrix."""

from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_cli.checkpoints.format import read_safetensors
from dehaze_cli.checkpoints.hub import download

VGG_WEIGHTS = "hf://timm/vgg16.tv_in1k/model.safetensors"
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class PerceptualLoss(nn.Module):
    """Each term is a mean, not the paper's sum, as in the perceptual loss that the paper cites."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs, pooled in ((3, 64, 0), (64, 64, 1), (64, 128, 0), (128, 128, 1), (128, 256, 0)):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), *[nn.MaxPool2d(2)] * pooled]
        self.features = nn.Sequential(*layers[:-1]).requires_grad_(False)

    @classmethod
    def pretrained(cls) -> "PerceptualLoss":
        loss, (tensors, _) = cls(), read_safetensors(download(VGG_WEIGHTS))
        loss.load_state_dict({name: tensors[name] for name in loss.state_dict()})
        return loss

    def forward(self, result: Tensor, target: Tensor) -> Tensor:
        mean, deviation = (result.new_tensor(values)[:, None, None] for values in (_MEAN, _DEVIATION))
        ours, theirs = (self.features((image - mean) / deviation).float() for image in (result, target))
        return F.mse_loss(result, target) + F.mse_loss(ours, theirs) + F.mse_loss(_gram(ours), _gram(theirs))


def _gram(features: Tensor) -> Tensor:
    flat = features.flatten(2)
    return flat @ flat.transpose(1, 2) / flat[0].numel()
