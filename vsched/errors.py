"""The exceptions and warnings that vsched raises."""


class VschedError(Exception):
    """Base of every error that vsched raises on purpose. Its text is one line, meant for the user."""


class InputError(VschedError):
    """A file, object or argument cannot be used. The text names the file, the object and the field."""


class ConfigError(InputError):
    """The scheduler configuration cannot be used."""


class InputWarning(UserWarning):
    """Part of the input was passed over, or may not mean what its author intended."""
