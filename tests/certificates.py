"""A certificate authority of the test's own, for servers on loopback."""

import ssl
from datetime import UTC, datetime
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM
# Python 3.13 verifies strictly, and wants this of an authority.
_SIGNS_CERTIFICATES = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
# What each faulty certificate differs in, and how OpenSSL words it.
FAULTS = {"untrusted": "unable to get local issuer certificate", "misnamed": "mismatch", "expired": "has expired"}


class Authority:
    def __init__(self, directory, name="trusted"):
        self._directory, self._name, self._key = directory, _named(name), ec.generate_private_key(ec.SECP256R1())
        self.file = directory / f"{name}.pem"
        self.file.write_bytes(self._signed(self._name, self._key, x509.BasicConstraints(True, 0), _SIGNS_CERTIFICATES))

    def server_context(self, fault=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.server_file(fault))
        return context

    def server_file(self, fault=None):
        """The key and certificate of a server at 127.0.0.1 or localhost, with one of the FAULTS if it is given."""
        if fault == "untrusted":
            return Authority(self._directory, "untrusted").server_file()
        key, file = ec.generate_private_key(ec.SECP256R1()), self._directory / "server.pem"
        names = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
        names = x509.SubjectAlternativeName([x509.DNSName("other.invalid")] if fault == "misnamed" else names)
        secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        file.write_bytes(
            secret + self._signed(_named("server"), key, names, until=2001 if fault == "expired" else 2100)
        )
        return file

    def _signed(self, subject, key, *extensions, until=2100):
        # OpenSSL reads the real clock, not the test's.
        dates = (datetime(year, 1, 1, tzinfo=UTC) for year in (2000, until))
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number(), *dates)
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _named(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
