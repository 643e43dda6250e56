"""A throwaway key and certificate for 127.0.0.1, for the examples that serve HTTPS."""

import subprocess

_COMMAND = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout - -days 1 "
    "-subj /CN=example -addext subjectAltName=IP:127.0.0.1"
)

# Both are in the one text, and each of key=, cert= and ca= finds its own part.
PEM = subprocess.run(_COMMAND.split(), capture_output=True, check=True).stdout
