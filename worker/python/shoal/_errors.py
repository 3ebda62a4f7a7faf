"""What the package raises of its own."""


class Error(RuntimeError):
    """The job has failed, has refused this worker, or cannot be reached."""


class Refusal(Error):
    """The script or the config is at fault, so another try would end in the same way.

    Uncaught, it ends the process with status 2.
    """


class SetupRefusal(Refusal):
    """A refusal of the job's settings, folder or launch, which no line of the script explains.

    Uncaught, it is shown without a traceback.
    """


class Stopped(SystemExit):
    """This process's part in the job is over, and the model does not hold the final weights.

    The job was stopped or was done already, or the process was asked to leave. Uncaught, it ends
    the process with status 0, before the code that follows the loop.
    """

    def __init__(self) -> None:
        super().__init__(0)
