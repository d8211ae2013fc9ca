"""The errors that fedloom reports with one message and an exit code."""


class FedloomError(Exception):
    """A failure with a known cause.

    `public` may be sent to other parties, so it holds no cell value. Whatever quotes the data
    goes in `private`, which only the party that raised the error sees.
    """

    exit_code = 1

    def __init__(self, public: str, private: str = "") -> None:
        super().__init__(public, private)
        self.public = public
        self.private = private

    def __str__(self) -> str:
        return f"{self.public} {self.private}".rstrip()


class InputError(FedloomError):
    """A file, setting or key that the user must correct."""

    exit_code = 2


class ChangedError(InputError):
    """The job or a site's data is not what this training started with."""


class UnfitError(InputError):
    """The user's model or hooks cannot work with a site's rows, as shows before it first trains."""


class BudgetError(InputError):
    """A site refuses to spend more privacy. That depends on none of its rows."""


class ExchangeError(FedloomError):
    """The exchange could not be read or written."""


class VerificationError(FedloomError):
    """A file in the exchange is not the message that belongs in its place."""


class GoneError(FedloomError):
    """Another party of the same run has stopped, and gives the cause itself."""


class TrackingError(FedloomError):
    """MLflow could not be brought up to date."""


def public_reason(error: BaseException) -> str:
    """What other parties may be told. The text of a foreign error can quote a row."""
    if isinstance(error, FedloomError):
        return error.public
    return f"its step raised {type(error).__name__}; its own log has the details"
