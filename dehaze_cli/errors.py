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


class OutputError(DehazeError):
    """Writing a result would lose something."""


def describe(error: Exception) -> str:
    """One line for a `DehazeError`, or for an `OSError` or `MemoryError` that the system raised."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return "There is not enough memory." if isinstance(error, MemoryError) else str(error)
