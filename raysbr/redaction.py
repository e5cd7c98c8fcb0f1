"""Keeps credentials out of what is printed or stored, and control codes off the terminal."""

import re

_USER_INFO = re.compile(r"(?<=://)\S*@")
_SECRET_NAME = r"(?i)([?&;][\w-]*(?:password|passwd|pwd|secret|token|key|signature|sig|credential)"
_SECRET_PARAMETER = re.compile(_SECRET_NAME + r"[\w-]*=)[^&;\s]*")
_SPACED_PARAMETER = re.compile(_SECRET_NAME + r"[\w-]*=)[^&;]*")
_LOCAL_PATH = re.compile(r"(?:sqlite|file):///")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_secrets: set[str] = set()


def remember_secrets(uri: str) -> None:
    """Notes a URI's secrets.

    In running text a URI ends at a space, so a password that holds one must be known.
    """
    if not _LOCAL_PATH.search(uri):
        _secrets.update(re.findall(r"(?s)(?<=://).*@", uri))
        _secrets.update(each[0][len(each[1]) :] for each in _SPACED_PARAMETER.finditer(uri))


def redact_value(value: str) -> str:
    """Redacts one whole argument, in which a space does not end a URI."""
    if "://" not in value:
        return value
    remember_secrets(value)
    return redact(value)


def redact(text: str) -> str:
    """Remove the user, password and secret parameters of every URI in `text`."""

    def clean(word: re.Match[str]) -> str:
        if _LOCAL_PATH.search(word[0]):
            return word[0]
        return _SECRET_PARAMETER.sub(r"\1***", _USER_INFO.sub("", word[0]))

    for secret in sorted(filter(re.compile(r"\s").search, _secrets), key=len, reverse=True):
        text = text.replace(secret, "" if secret.endswith("@") else "***")
    return re.sub(r"\S+", clean, text)


def printable(text: str) -> str:
    """Users' text may hold codes that a terminal would obey. Only line breaks stay."""
    return _CONTROL.sub(" ", text)


def describe(error: BaseException) -> str:
    return redact(f"{type(error).__name__}: {error}")[:2000]
