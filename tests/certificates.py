"""A throwaway certificate authority."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder, names=()):
        """Its certificates are good for this machine, and for the other `names`."""
        folder.mkdir(parents=True)
        self._hosts = [x509.DNSName(name) for name in ("localhost", *names)]
        self._hosts.append(x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={folder.name} authority")
        self.file = folder / "ca.pem"
        signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.file.write_bytes(
            self._sign(self._name, self._key, x509.BasicConstraints(True, 0), signs_certificates)
        )

    def issue(self, name):
        """The paths of a certificate, and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        cert_file, key_file = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        subject = x509.Name.from_rfc4514_string(f"CN={name}")
        cert_file.write_bytes(self._sign(subject, key, x509.SubjectAlternativeName(self._hosts)))
        key_file.write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return cert_file, key_file

    def _sign(self, subject, key, *extensions):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)
