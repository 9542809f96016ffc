"""A sandbox's own certificate authority, with which the gate ends TLS for a secret's hosts."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cellwall.model.addresses import address_of
from cellwall_guest import linux

_PEM = serialization.Encoding.PEM
_USAGES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"),
    *("key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


class Authority:
    def __init__(self, seed: bytes) -> None:
        """The same seed gives the same key, so a client in a restored guest goes on trusting it."""
        self._key = ec.derive_private_key(int.from_bytes(seed[:31]) + 1, ec.SECP256R1())
        self._identifier = x509.SubjectKeyIdentifier.from_public_key(self._key.public_key())
        self._name = _name(f"Cellwall gate {self._identifier.digest.hex()[:12]}")
        self.certificate = self._sign(self._name, self._key, None).decode()

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, host: str | None) -> bytes:
        now, used = datetime.now(UTC), "digital_signature" if host else "key_cert_sign"
        builder = (
            x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=2))
            .not_valid_after(now + timedelta(days=3650))
            .add_extension(x509.BasicConstraints(ca=not host, path_length=None if host else 0), critical=True)
            .add_extension(x509.KeyUsage(**{each: each == used for each in _USAGES}), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(self._identifier),
                critical=False,
            )
        )
        if host:
            name = x509.IPAddress(address) if (address := address_of(host)) else x509.DNSName(host)
            names = [name, *([x509.DNSName("localhost")] if host == "127.0.0.1" else [])]
            builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
            builder = builder.add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)

    def chain_for(self, host: str) -> bytes:
        """A new key, and its certificate."""
        key = ec.generate_private_key(ec.SECP256R1())
        private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return private + self._sign(_name(host[-64:]), key, host)

    def context_for(self, host: str, *protocols: str) -> ssl.SSLContext:
        """For posing as this host. The first of the protocols that a client offers is chosen."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(protocols)
        # ssl reads a key only from a path, and this one never reaches a disk.
        with open(linux.memfd_create("certificate"), "wb", buffering=0) as file:
            file.write(self.chain_for(host))
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context
