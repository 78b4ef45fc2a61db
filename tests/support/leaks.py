"""Finds secrets in what was printed or stored."""

import base64


def spellings(secret):
    """Itself, and the three that it has inside longer base64 text, less the characters that depend on neighbours."""
    encoded = (base64.b64encode(b"." * shift + secret.encode()).decode().rstrip("=") for shift in range(3))
    return [secret, *(text[start:-1] for text, start in zip(encoded, (0, 2, 3), strict=True))]


def leaked(secrets, *texts):
    return [secret for secret in secrets if any(each in text for each in spellings(secret) for text in texts)]
