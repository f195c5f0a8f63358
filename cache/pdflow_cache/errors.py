"""The root of every error that pdflow raises on purpose, and the errors of this package."""


class PdflowError(Exception):
    """Any error that pdflow raises on purpose. Its message says where, what, and what to do."""


class InputError(PdflowError, ValueError):
    """An experiment, argument or path that cannot be used."""


class CacheError(PdflowError):
    """The cache is damaged or cannot be written, or lacks a request that may not be computed."""


class MissError(CacheError):
    """The cache lacks a request, and no model may be asked."""


class LockedError(CacheError):
    """Another process is writing to the cache."""


class ReadOnlyError(CacheError):
    """This user may not write to the cache."""
