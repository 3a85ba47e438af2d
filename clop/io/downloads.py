"""Fetching one file. Pooch retries and checks the hash; this module tells it which failures are worth a retry."""

from pathlib import Path
from typing import Any

from clop.core.errors import ClopError

RETRIES = 2  # pooch waits 1 s before the first and 2 s before the second
CONNECT_SECONDS = 3.05  # just long enough for TCP to resend a lost packet twice
SILENCE_SECONDS = 20.0  # how long a connected server may send nothing
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class DownloadFailed(ClopError):
    """Its message is the cause. It must not be a ValueError, since pooch retries those."""


def fetch(url: str, target: Path, sha256: str | None = None, *, patient: bool = True) -> None:
    """Download to `target`, whole or not at all, unless it is there with the right hash.

    With `patient=False` there is one short attempt, for a file that the caller can do without.
    """
    import pooch
    import requests

    timeout = (CONNECT_SECONDS, SILENCE_SECONDS if patient else CONNECT_SECONDS)

    def attempt(*arguments: Any) -> None:
        try:
            pooch.HTTPDownloader(timeout=timeout, chunk_size=1 << 16)(*arguments)
        except requests.RequestException as error:
            cause, is_transient = _diagnosis(error)
            if is_transient:
                raise
            raise DownloadFailed(cause) from None

    hashes, urls, retries = {target.name: sha256}, {target.name: url}, RETRIES if patient else 0
    store = pooch.Pooch(target.parent, base_url="", registry=hashes, urls=urls, retry_if_failed=retries)
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        store.fetch(target.name, downloader=attempt)
    except requests.RequestException as error:
        raise DownloadFailed(_diagnosis(error)[0]) from None
    except ValueError as error:  # a wrong hash, or an address that cannot be parsed
        wrong_hash = sha256 is not None and sha256 in str(error)
        raise DownloadFailed(f"{target.name} came with the wrong SHA-256" if wrong_hash else str(error)) from None
    finally:
        logger.disabled = was_disabled


def _diagnosis(error: Exception) -> tuple[str, bool]:
    """The cause in words, and whether it is transient: a busy server or a broken transfer.

    A host that cannot be reached is final, so that no network fails at once.
    """
    import ssl

    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"HTTP {status} {error.response.reason}".strip(), status in _TRANSIENT_STATUSES
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection broke before the end of the file", True
    system_error = _system_error(error)
    cause = str(error) if system_error is None else system_error.strerror or str(system_error)
    if isinstance(error, requests.exceptions.ProxyError):
        return f"the proxy failed: {cause}", False
    interruptions = (ConnectionResetError, ConnectionAbortedError, TimeoutError, ssl.SSLEOFError)
    return cause, isinstance(system_error, interruptions) and not isinstance(error, requests.ConnectTimeout)


def _system_error(error: BaseException | None) -> OSError | None:
    """The socket's own complaint, which requests and urllib3 wrap several times."""
    import requests

    while error is not None:
        if isinstance(error, OSError) and not isinstance(error, requests.RequestException):
            return error
        error = error.__cause__ or error.__context__
    return None
