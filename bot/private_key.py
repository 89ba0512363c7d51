"""Reads the App's private key."""

import base64
import binascii
from functools import cache


@cache  # Checking a key takes a while.
def as_pem(typed: str) -> str:
    """The key as a clean PEM text. Raises `ValueError` unless it is an RSA private key.

    It accepts a key as hosts store it: quoted, in base64, or with its line breaks escaped or turned to spaces.
    """
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

    text = typed.strip("\ufeff\"' \r\n")
    try:
        pem = text.encode() if "-----" in text else base64.b64decode(text)
        pem = pem.replace(b"\\r", b"").replace(b"\\n", b"\n")
        key = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, binascii.Error, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("is not an RSA private key: give the whole .pem file that GitHub made for the App")
    clean_pem = key.private_bytes(
        encoding=serialization.Encoding.PEM,
        format=serialization.PrivateFormat.TraditionalOpenSSL,
        encryption_algorithm=serialization.NoEncryption(),
    )
    return clean_pem.decode()
