"""The executor is called directly, which is quicker than awaiting it through asyncio."""

from concurrent.futures import ProcessPoolExecutor

import timing


def identity(value):
    return value


def job(count, done, size):
    data = bytes(int(size))
    for _ in range(count):
        assert len(pool.submit(identity, data).result()) == len(data)
    done()


def queued_job(count, done, size):
    data = bytes(int(size))
    futures = [pool.submit(identity, data) for _ in range(count)]
    assert [future.result() for future in futures] == [data] * count
    done()


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        timing.main(globals())
