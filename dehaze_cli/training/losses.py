"""What training minimises."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_cli.datasets.synthesis import Hazed
from dehaze_cli.networks.base import Network
from dehaze_cli.networks.scattering import Haze, HazeEstimator, remove_haze, resize

TRANSMISSION_WEIGHT, AIRLIGHT_WEIGHT, TONE_WEIGHT = 0.15, 0.1, 0.02


class DetailLoss(nn.Module):
    """L1 on pixels and on the steps between them.

    On pixels alone, errors in the overall tone drown out the fine detail that an autoencoder must learn.
    """

    def forward(self, result: Tensor, target: Tensor) -> Tensor:
        error = result - target
        return error.abs().mean() + error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()


class Objective(nn.Module):
    """A network with its loss: one module, so that DistributedDataParallel can wrap the whole step."""

    def __init__(self, network: Network, loss: str, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self._dtype = network, dtype
        if loss == "perceptual":
            from dehaze_cli.training.perceptual import PerceptualLoss

            self.distance: nn.Module = PerceptualLoss.pretrained()
        else:
            self.distance = {"l1": nn.L1Loss, "mse": nn.MSELoss, "detail": DetailLoss}[loss]()

    def forward(self, batch: Hazed) -> Tensor:
        hazy = batch.hazy.contiguous(memory_format=torch.channels_last)
        with torch.autocast(hazy.device.type, self._dtype, enabled=self._dtype != torch.float32):
            if not isinstance(self.network, HazeEstimator):
                loss: Tensor = self.distance(self.network.any_size(hazy, self.network), batch.target)
                return loss
            haze = self.network.estimate(hazy)
        hazy, target = _thinned(batch.hazy), _thinned(batch.target)
        maps = resize(haze.maps.contiguous(), (hazy.shape[2], hazy.shape[3]))
        loss = self.distance(remove_haze(hazy, maps, haze.airlight), target)
        return torch.add(loss, _physics_loss(haze, batch))


def _thinned(images: Tensor) -> Tensor:
    """One pixel of each 2x2, which is plenty to judge maps that are coarser still.

    Half of the batch takes the opposite corner, so that no shift is learnt.
    """
    first, second = images.tensor_split(2)
    return torch.cat([first[..., ::2, ::2], second[..., 1::2, 1::2]]).contiguous()


def _physics_loss(haze: Haze, batch: Hazed) -> Tensor:
    """Pulls the estimate towards the transmission and airlight that synthesis used.

    The picture alone can't tell them apart from gain and offset, or at all where the scene has the
    colour of the haze.
    """
    cell = batch.hazy.shape[-1] // haze.maps.shape[-1]
    true_t, brightness = F.avg_pool2d(batch.transmission, cell), F.avg_pool2d(batch.hazy.mean(1, True), cell)
    known = batch.airlight[:, :1] > 0
    slope, intercept, tone = haze.maps.split((1, 1, 6), 1)
    transmission = (slope * brightness + intercept - true_t).abs()
    airlight = (haze.airlight - batch.airlight).abs() * (1 - true_t.mean((2, 3), keepdim=True))
    loss: Tensor = (
        TRANSMISSION_WEIGHT * (known * transmission).mean()
        + AIRLIGHT_WEIGHT * (known * airlight).mean()
        + TONE_WEIGHT * tone.abs().mean()
    )
    return loss
