from pynodeloop import process

if process.argv[2:]:
    from pynodeloop import fs

    fs.create_read_stream(process.argv[2]).pipe(process.stdout)
else:
    process.stdin.pipe(process.stdout)
