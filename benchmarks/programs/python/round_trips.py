"""The workload that a child process and a worker share."""


def exchange(port, send, count, done, size):
    """Sends a message, and another for each echo. `port` emits them."""
    text = "x" * int(size)

    def on_message(message):
        nonlocal count
        assert message["id"] == count
        assert len(message["text"]) == len(text)
        count -= 1
        if count:
            send({"id": count, "text": text})
        else:
            port.off("message", on_message)
            done()

    port.on("message", on_message)
    send({"id": count, "text": text})
