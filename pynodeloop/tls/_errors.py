"""OpenSSL's failures as `ssl`'s exceptions, with Node's codes. The C code calls these."""

import re
import ssl

from .._errors import coded

_WRONG_NAME = "ERR_TLS_CERT_ALTNAME_INVALID"

# By the numbers of <openssl/x509_vfy.h>.
_VERDICTS = {
    2: "UNABLE_TO_GET_ISSUER_CERT",
    7: "CERT_SIGNATURE_FAILURE",
    9: "CERT_NOT_YET_VALID",
    10: "CERT_HAS_EXPIRED",
    18: "DEPTH_ZERO_SELF_SIGNED_CERT",
    19: "SELF_SIGNED_CERT_IN_CHAIN",
    20: "UNABLE_TO_GET_ISSUER_CERT_LOCALLY",
    21: "UNABLE_TO_VERIFY_LEAF_SIGNATURE",
    22: "CERT_CHAIN_TOO_LONG",
    23: "CERT_REVOKED",
    25: "PATH_LENGTH_EXCEEDED",
    26: "INVALID_PURPOSE",
    27: "CERT_UNTRUSTED",
    28: "CERT_REJECTED",
    62: _WRONG_NAME,
    64: _WRONG_NAME,
    79: "INVALID_CA",
}


def verdict_code(verdict: int) -> str:
    """Return Node's code for why a certificate did not pass."""
    return _VERDICTS.get(verdict, "UNSPECIFIED")


def certificate_error(verdict: int, reason: str, host: str | None) -> ssl.SSLCertVerificationError:
    """Make the error for a certificate that did not pass."""
    code = verdict_code(verdict)
    if code == _WRONG_NAME:
        reason = f"it is not valid for {host}"
    whose = "the peer's certificate" if host is None else f"the certificate of {host}"
    error = ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, f"{whose} was refused: {reason}")
    return coded(error, code, reason=reason, verify_code=verdict, verify_message=reason, host=host)


def protocol_error(doing: str, reason: str | None) -> ssl.SSLError:
    """Make the error for any other failure."""
    reason = reason or "invalid data"
    error = ssl.SSLError(ssl.SSL_ERROR_SSL, f"{doing} failed: {reason}")
    return coded(error, "ERR_SSL_" + re.sub(r"\W", "_", reason.upper()), reason=reason)
