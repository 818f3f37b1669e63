"""Network addresses, and keeping their passwords out of tables and messages."""

import re

SCHEMES = ("rtsp", "rtsps", "http", "https")
_ADDRESS = re.compile(r"([a-z][a-z\d+.-]+)://", re.IGNORECASE)
_LOGIN = re.compile(r"^[^/?]*@")
# Cameras also take passwords as parameters, in the query or the path.
_SECRET_PARAMETER = re.compile(
    r"((?:pas|pw|token|key|secret|auth|sig|credential)[\w-]*=)[^&]*", re.IGNORECASE
)


def scheme_of(text: str) -> str | None:
    """The scheme in lower case, if the text is an address."""
    match = _ADDRESS.match(text)
    return match[1].lower() if match else None


def without_secrets(text: str) -> str:
    """The text, with the user and password taken out of any address, and secret parameters starred."""
    if not (match := _ADDRESS.search(text)):
        return text
    rest = _SECRET_PARAMETER.sub(r"\1***", _LOGIN.sub("", text[match.end() :]))
    return text[: match.end()] + rest.rpartition("@")[2]  # a password with a bare / or ? reaches that far
