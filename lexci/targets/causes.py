"""Why a port, a socket or an adapter has failed."""

from lexci.core.text import printable


def cause_of(error: BaseException) -> str:
    """The system's or the driver's few words, which pyserial and python-can wrap in their own."""
    error = error.__cause__ or error
    while isinstance(error.__context__, OSError):
        error = error.__context__
    return printable(getattr(error, "strerror", None) or str(error) or type(error).__name__)
