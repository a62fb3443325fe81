"""An exception for each of the library's statuses. docs/api.md says what to do about each."""


class Error(Exception):
    """The base of them all. `status` is the word that the command line's JSON uses."""

    status = "unknown"


class InvalidError(Error, ValueError):
    """A bad argument, or a call at the wrong time. Nothing was written."""

    status = "invalid"


class MismatchError(InvalidError):
    """The state does not have the snapshot's names, shapes or dtypes. Nothing was written."""


class NotFoundError(Error, LookupError):
    """There is no such store, lineage, generation, region or page."""

    status = "not_found"


class ExistsError(Error):
    """The store or region is there already."""

    status = "exists"


class DamagedError(Error):
    """Stored bytes were changed, cut short or deleted."""

    status = "damaged"


class RolledBackError(Error):
    """The storage holds an older state, or another store."""

    status = "rolled_back"


class NoKeyError(Error):
    """The authority has no usable key for this store."""

    status = "no_key"


class ReadOnlyError(Error):
    """The store can only be read."""

    status = "read_only"


class StorageError(Error, OSError):
    """The storage, the authority or the operating system failed."""

    status = "io"


class NoSpaceError(StorageError):
    """The storage is full, or a KV cache pushed pages back."""

    status = "no_space"


class NoMemoryError(Error, MemoryError):
    """Host or GPU memory ran out."""

    status = "no_memory"


class GpuError(Error):
    """A CUDA call failed."""

    status = "gpu"


class UnsupportedError(Error):
    """Not in this build, or from a newer release."""

    status = "unsupported"


class ConflictError(Error):
    """Something changed meanwhile; trying again may work."""

    status = "conflict"


class CancelledError(Error):
    """The call was cancelled."""

    status = "cancelled"


class OutcomeUnknownError(Error):
    """The commit may or may not have happened: list the lineage to find out."""

    status = "outcome_unknown"


class TimedOutError(Error, TimeoutError):
    """The time for waiting ran out; the work goes on."""

    status = "timed_out"


BY_STATUS = {each.status: each for each in Error.__subclasses__()} | {"no_space": NoSpaceError}
