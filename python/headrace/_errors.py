class Error(Exception):
    """Every failure that Headrace reports. The message names the object, operation and cause."""

    __module__ = "headrace"

    code: str
    """The kind of failure, such as 'out_of_range'."""
    errno: int | None
    """The errno behind it, if it came from the system."""

    def __init__(self, code: str, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.errno = errno

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.code, str(self), self.errno), self.__dict__


class TimedOut(Error, TimeoutError):
    """The Error whose code is 'timed_out': a wait's timeout or a batch's deadline has passed."""

    __module__ = "headrace"


def make_error(code: str, message: str, errno: int) -> Error:
    kind = TimedOut if code == "timed_out" else Error
    return kind(code, message, errno or None)
