"""Errors that are told to the user as one sentence, named by their remedy.

A message names an argument as Python does, in backticks: `axes=` or `axes='yxb'`. The command line turns
that into its flag.
"""

HOW_TO_VOUCH = "If you know that it is, go on with `same_subject=True`."


class BandloomError(Exception):
    """Something failed while running. The message names the file, field or device, and what to do."""

    exit_status = 1


class InputError(BandloomError):
    """What was asked for cannot be done as given; nothing was changed."""

    exit_status = 2


class DeviceError(BandloomError):
    """A device is absent, silent or faulty. `device` is its name in the rig file, and leads the message."""

    def __init__(self, message: str, device: str = "") -> None:
        super().__init__(f"{device}: {message}" if device else message)
        self.device = device


class DamagedError(BandloomError):
    """Stored data is missing or fails its checksum."""


class SubjectError(BandloomError):
    """What is in view is not known to be the scan's subject; nothing was added to its data."""


class BusyError(BandloomError):
    """The rig is doing something else; the same request can succeed later."""


class DeniedError(BandloomError):
    """The client's key does not allow this."""


class NoDaemonError(BandloomError):
    """No daemon answers."""


class TooFastError(BandloomError):
    """Requests came faster than the stated rate; this one was not carried out."""
