"""Each way of installing, into a new environment outside the checkout. `make wheel` runs these."""

import datetime
import os
import re
import shutil
import ssl
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from scripts.native import ROOT

pytestmark = pytest.mark.timeout(900)

PEM = serialization.Encoding.PEM
TAG = "cp" + sysconfig.get_config_var("py_version_nodot")


def requirement(source):
    if source == "git":
        return f"git+{ROOT.as_uri()}"
    (path,) = ROOT.glob({"wheel": f"dist/*-{TAG}-*.whl", "sdist": "dist/*.tar.gz"}[source])
    return str(path)


class Installation:
    def __init__(self, source, directory):
        self.source, self.directory = source, directory
        venv.create(directory / "env", with_pip=True)
        # A wheel has to install where nothing can be compiled.
        compiler = {"CC": "false"} if source == "wheel" else {}
        self.run("pip", "install", "--quiet", requirement(source), **compiler)

    def run(self, program, *arguments, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        command = [self.directory / "env" / "bin" / program, *arguments]
        return subprocess.check_output(
            command, cwd=self.directory, env=inherited | variables, text=True
        )

    def run_script(self, script, *arguments, **variables):
        return self.run("pynodeloop", shutil.copy(script, self.directory), *arguments, **variables)

    def ask_over_https(self, pem, **variables):
        (self.directory / "server.pem").write_bytes(pem)
        job = Path(__file__).with_name("main_job.py")
        return self.run_script(job, "server.pem", **variables).strip()


@pytest.fixture(scope="module", params=["wheel", "sdist", "git"])
def installed(request, tmp_path_factory):
    return Installation(request.param, tmp_path_factory.mktemp(request.param))


def claim_of_a_system_root():
    """A key, and a certificate for it that names a root of the system's as its issuer."""
    now = datetime.datetime.now(datetime.UTC)
    roots = x509.load_pem_x509_certificates(
        Path(ssl.get_default_verify_paths().cafile).read_bytes()
    )
    root = next(
        root
        for root in roots
        if isinstance(root.public_key(), rsa.RSAPublicKey) and root.not_valid_after_utc > now
    )
    key = rsa.generate_private_key(65537, 2048)
    subject = x509.Name.from_rfc4514_string("CN=localhost")
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        root.subject, subject, key.public_key(), 1, now - day, now + day
    )
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + builder.sign(key, hashes.SHA256()).public_bytes(PEM)


def test_the_main_example(installed):
    output = installed.run_script(ROOT / "examples" / "main.py")
    assert "page: Hello from the loop" in output
    assert len(re.findall(r"hash \d: ", output)) == 5


def test_only_the_wheel_carries_its_libraries(installed):
    program = (
        "import pynodeloop._native as n, subprocess; print(n.__file__, flush=True);"
        "subprocess.run(['ldd', n.__file__], check=True)"
    )
    extension, libraries = installed.run("python", "-c", program).split("\n", 1)
    assert Path(extension).is_relative_to(installed.directory)
    paths = re.findall(r"lib(?:uv|ssl|crypto)\S* => (\S+)", libraries)
    carried = [Path(path).is_relative_to(installed.directory) for path in paths]
    assert carried == [installed.source == "wheel"] * 3


def test_https_trusts_the_roots_that_the_environment_names(installed, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "roots.pem")
    pem = authority.issue_cert("localhost").private_key_and_cert_chain_pem.bytes()
    assert installed.ask_over_https(pem) == "UNABLE_TO_GET_ISSUER_CERT_LOCALLY"
    assert installed.ask_over_https(pem, SSL_CERT_FILE=str(tmp_path / "roots.pem")) == "True"


@pytest.mark.filterwarnings("ignore::cryptography.utils.CryptographyDeprecationWarning")
def test_https_finds_the_roots_of_the_system(installed):
    # No test has a real root's key. But only a root that was found can fault a signature.
    assert installed.ask_over_https(claim_of_a_system_root()) == "CERT_SIGNATURE_FAILURE"
