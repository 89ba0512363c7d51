"""Reads the App's private key."""

import base64
import binascii
from functools import cache


@cache  # checking a key takes a while
def as_pem(typed: str) -> str:
    """A private key as hosts store it: quoted, in base64, or with its line breaks escaped or turned to spaces."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

    text = typed.strip("\ufeff\"' \r\n")
    try:
        pem = text.encode() if "-----" in text else base64.b64decode(text)
        pem = pem.replace(b"\\r", b"").replace(b"\\n", b"\n")
        key = serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, binascii.Error, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("is not an RSA private key: give the whole .pem file that GitHub made for the App")
    encoding, layout = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(encoding, layout, serialization.NoEncryption()).decode()
