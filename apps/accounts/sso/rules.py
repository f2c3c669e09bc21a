"""What a provider's claims prove."""

from typing import Any

Claims = dict[str, Any]

_GOOGLE = ("https://accounts.google.com", "accounts.google.com")


def address_in(claims: Claims) -> str:
    address = claims.get("email")
    # Lowering other letters could turn one address into another: the Kelvin sign becomes k.
    return address.strip().lower() if isinstance(address, str) and address.isascii() and address.isprintable() else ""


def verified_address(id_token: Claims, userinfo: Claims) -> str | None:
    """Okta says that an address is verified only in its userinfo, and Entra ID only in its ID token."""
    for claims in (userinfo, id_token):
        address = address_in(claims)
        if address and _is_true(claims.get("email_verified", claims.get("xms_edov"))):
            # Anyone can make a Google account for an address that they once had. Only Google's own are still theirs.
            is_foreign = id_token.get("iss") in _GOOGLE and not (id_token.get("hd") or address.endswith("@gmail.com"))
            return None if is_foreign else address
    return None


def _is_true(value: object) -> bool:
    # Microsoft documents `xms_edov` as a boolean, but Entra ID has also been seen to send "1".
    return value is True or value in ("true", "1")
