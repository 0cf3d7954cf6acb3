"""Seeds that depend on the identity of a computation, and not on its process or order."""

from hashlib import sha256


def derive_seed(*parts: int | str) -> int:
    """Return a 31-bit seed that is the same for the same parts in every process."""
    digest = sha256("\0".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1
