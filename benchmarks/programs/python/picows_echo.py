import uvloop
from picows import WSListener, WSMsgType, ws_create_server

TEXT, BINARY = WSMsgType.TEXT, WSMsgType.BINARY


class Echo(WSListener):
    def on_ws_frame(self, transport, frame):
        kind = frame.msg_type
        if kind == TEXT:
            frame.get_payload_as_utf8_text()  # picows checks the UTF-8 only as it decodes
        elif kind != BINARY:
            return
        transport.send(kind, frame.get_payload_as_memoryview())


async def main():
    starting = ws_create_server(lambda request: Echo(), "127.0.0.1", 0, max_frame_size=100 * 2**20)
    async with await starting as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await server.serve_forever()


uvloop.run(main())
