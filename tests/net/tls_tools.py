"""What the tests of TLS share."""

VERSIONS = ["TLSv1.2", "TLSv1.3"]


def echo(connection):
    connection.on("error", lambda: None).pipe(connection)
