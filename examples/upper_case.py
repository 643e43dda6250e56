"""Prints a file, or stdin, in upper case. The input may be larger than memory.

usage: pynodeloop upper_case.py --file=FILE
       pynodeloop upper_case.py --in

    --help        print this
    --file=FILE   read the file
    --in, -       read stdin
"""

from pynodeloop import fs, process
from pynodeloop.stream import Transform, pipeline
from pynodeloop.util import minimist


def shout(source):
    # The source decodes, so a character that is split between two reads arrives whole.
    source.set_encoding("utf8")
    upper = Transform(
        decode_strings=False, transform=lambda text, encoding, done: done(None, text.upper())
    )
    pipeline(source, upper, process.stdout, report)


def report(error):
    if isinstance(error, BrokenPipeError):
        raise error  # piped into head: the command ends quietly
    if error:
        fail(error)


def fail(message):
    process.stderr.write(f"upper_case: {message}\n")
    process.exit_code = 1


args = minimist(process.argv[2:], boolean=["help", "in"], string=["file"])
if args["help"]:
    process.stdout.write(__doc__)
elif args["in"] or "-" in args["_"]:
    shout(process.stdin)
elif isinstance(args.get("file"), str) and args["file"]:
    shout(fs.create_read_stream(args["file"]))
else:
    fail(f"name one file, or --in\n\n{__doc__}")
