"""The ways a run can end early. Each carries one line for the user and an exit status."""


class RunError(RuntimeError):
    """A failure whose message says all there is to say, so no traceback is shown."""

    status = 1


class InputError(ValueError):
    """Bad input, found before any fitting."""

    status = 2


class Interrupted(BaseException):
    """A signal or a time limit stopped the run. Like KeyboardInterrupt, it is no Exception."""

    status = 75
