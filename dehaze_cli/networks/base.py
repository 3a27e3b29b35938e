"""The call contract of all networks: NCHW RGB in [0, 1] goes in, the same shape comes out, unclamped."""

from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional as F


class Network(nn.Module):
    """A dehazing network, described in full by its frozen `Settings` dataclass and its weights."""

    Settings: ClassVar[type[Any]]

    #: `forward` takes sides that are multiples of `multiple` and at least `min_side`.
    multiple = 1
    min_side = 1
    #: Patterns for the names of convolutions that may compute in 8 bits, the widest choice first.
    int8_layers: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @property
    def core(self) -> Callable[[Tensor], Any]:
        """The part that an engine runs, and that `any_size` wraps."""
        return self

    def any_size(self, image: Tensor, run: Callable[[Tensor], Tensor]) -> Tensor:
        """Pad `image` to a size this network takes, `run` it, and crop the result."""
        height, width = image.shape[-2:]
        below, right = (max(-side % self.multiple, self.min_side - side) for side in (height, width))
        if below or right:
            mode = "reflect" if below < height and right < width else "replicate"
            image = F.pad(image, (0, right, 0, below), mode)
        return run(image)[..., :height, :width]
