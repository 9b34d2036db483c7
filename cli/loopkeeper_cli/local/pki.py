"""The API server's key and certificate, and the kubeconfig that reaches it."""

import ipaddress
import json
import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from loopkeeper_cli.local.directory import LOOPBACK, NAMESPACE, Choices, LocalDir, write_private

_NAME = "loopkeeper-local"


def write_access(local: LocalDir, choices: Choices) -> None:
    tokens = local.pki / "tokens.csv"
    if not tokens.exists():
        # kube-apiserver can make its own certificate, but that one expires after a year.
        key = ec.generate_private_key(ec.SECP256R1())
        write_private(local.pki / "server.key", _pem(key))
        write_private(local.pki / "server.crt", _certificate(key).public_bytes(serialization.Encoding.PEM))
        write_private(local.pki / "accounts.key", _pem(ec.generate_private_key(ec.SECP256R1())))
        write_private(tokens, f"{secrets.token_hex(32)},admin,admin,system:masters\n".encode())
    cluster = {"server": f"https://{choices.address('api')}", "certificate-authority": str(local.pki / "server.crt")}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": _NAME, "cluster": cluster}],
        "users": [{"name": _NAME, "user": {"token": token(local)}}],
        "contexts": [{"name": _NAME, "context": {"cluster": _NAME, "user": _NAME, "namespace": NAMESPACE}}],
        "current-context": _NAME,
    }
    write_private(local.kubeconfig, json.dumps(kubeconfig, indent=2, ensure_ascii=False).encode())


def token(local: LocalDir) -> str:
    return (local.pki / "tokens.csv").read_text().partition(",")[0]


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )


def _certificate(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, _NAME)])
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=36500))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))]), critical=False)
        .sign(key, hashes.SHA256())
    )
