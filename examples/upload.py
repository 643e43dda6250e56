"""Receives a file from a form, straight to disk.

usage: pynodeloop upload.py [PORT [DIRECTORY]]
then:  curl -F title=Notes -F document=@notes.txt localhost:3000/upload
"""

from pynodeloop import express, process

PORT = process.argv[2] if len(process.argv) > 2 else 3000
DIRECTORY = process.argv[3] if len(process.argv) > 3 else "uploads"

app = express.App()
upload = express.multipart(DIRECTORY, file_size="10mb")


@app.post("/upload", before=upload.single("document"))
def receive(req, res):
    if req.file is None:
        raise express.HttpError(400, "Please attach a document")
    res.json(
        {"title": req.body.get("title"), "name": req.file.original_name, "size": req.file.size}
    )


@app.use()
def explain(error, req, res, next):
    if isinstance(error, express.HttpError):
        res.status(error.status).json({"error": error.message})
    else:
        next(error)


server = app.listen(PORT, lambda: print(f"http://localhost:{server.address().port}/", flush=True))
