import asyncio
import importlib


async def main():
    importlib.import_module("hello")
    await asyncio.Event().wait()


asyncio.run(main())
