import ipaddress
import random
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pipeline.storage import read_bytes, state_of
from pipeline.storage.store import Gone
from tests.cloud.proxy import Proxy, running
from tests.cloud.remote import put


def write_certificate(file):
    """A key, and a certificate for loopback that it has signed itself."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day, pem = timedelta(days=1), serialization.Encoding.PEM
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = unsigned.add_extension(address, False).sign(key, hashes.SHA256())
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    file.write_bytes(private + certificate.public_bytes(pem))


@pytest.fixture
def tls_proxy(proxy, scheme, tmp_path, monkeypatch):
    write_certificate(certificate := tmp_path / "loopback.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with running(Proxy(proxy.upstream, tls)) as secure:
        endpoint = {"s3": "AWS_ENDPOINT_URL", "gs": "STORAGE_EMULATOR_HOST"}[scheme]
        monkeypatch.setenv(endpoint, secure.url)
        # Over TLS boto3 would otherwise upload in chunks, which the proxy does not read.
        monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
        for variable in ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
            monkeypatch.setenv(variable, str(certificate))
        yield secure


def test_a_tls_error_in_the_middle_of_a_body_is_retried(root, tls_proxy, scheme):
    put(path := f"{root}/file", content := random.Random(0).randbytes(300_000))
    left = tls_proxy.fail_once("garbled", "GET", "/file" if scheme == "s3" else "/download/")
    assert read_bytes(path) == content
    assert not left
    assert len([asked for *_, asked in tls_proxy.requests if asked]) == 2


def test_the_connections_of_many_threads_are_kept(root, proxy):
    """As many as eight workers have, each fetching eight files ahead besides its own."""
    threads = 8 * 9
    together = threading.Barrier(threads)

    def wait_for_the_others(method, asked):
        if "/file" in asked:
            together.wait(60)
        return 404

    proxy.fault = wait_for_the_others
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(2):
            assert set(pool.map(state_of, [f"{root}/file"] * threads)) == {Gone()}
    assert len(proxy.connections) == threads
