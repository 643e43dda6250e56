"""A few seconds of the soak. `make soak` sets SOAK_SECONDS, for ten minutes of it."""

import asyncio
import os
import ssl

import pytest
import visits
from manager_tools import Manager
from raw_http import request
from soak import MOST_GROWTH, Soak

SECONDS = float(os.environ.get("SOAK_SECONDS", 3))
ROUNDS = max(3, int(SECONDS / 10))


@pytest.fixture
def soak(tmp_path, credentials, ca):
    manager = Manager(tmp_path / "site")
    try:
        for name, pem in credentials().items():
            manager.write(f"{name}.pem", pem.decode())
        yield Soak(manager, ssl.create_default_context(cadata=ca.decode()))
    finally:
        assert manager.close() == []


async def check_that_leaks_are_found(soak):
    for site in soak.steady:
        async with visits.connected(site.port, None) as client:
            await client.ask(request(f"/leak?{MOST_GROWTH // 16}"))
            for _ in range(64):
                await client.ask(request())
    soak.patience = 0.2
    with pytest.raises(AssertionError, match=r"http has leaked \d+ descriptors"):
        await soak.settle()
    for _ in range(max(1, ROUNDS // 3)):
        soak.weigh()
    assert soak.grown() == ["http", "asgi"]


@pytest.mark.measures_memory
@pytest.mark.timeout(SECONDS * 2 + 180)
def test_a_soak_gets_right_answers_and_stays_flat(soak):
    async def main():
        async with soak.staying():
            for _ in range(ROUNDS):
                await soak.run_round(SECONDS / ROUNDS)
            print(soak.report())
            assert soak.grown() == []
            await check_that_leaks_are_found(soak)

    asyncio.run(main())
    for log in (soak.manager.home / "logs").iterdir():
        assert "Traceback" not in log.read_text(), log
