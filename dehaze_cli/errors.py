"""The errors that bad input raises. Each message is one line that names the cause."""


class DehazeError(Exception):
    """Base of every error that a user can mend."""


class PhotoError(DehazeError):
    """An image can't be read, written or processed."""


class CheckpointError(DehazeError):
    """Weights are missing, damaged or made for another network."""


class DeviceError(DehazeError):
    """The device or precision asked for is not available."""


class DatasetError(DehazeError):
    """A folder doesn't hold usable training or evaluation data."""


class TrainingError(DehazeError):
    """A training run can't start or go on."""
