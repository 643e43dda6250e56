"""The clock of a test's child is stepped, or slow to read."""

import pytest

YEAR = 365 * 86_400


@pytest.mark.parametrize("step", [YEAR, -YEAR])
def test_durations_ignore_a_step_and_dates_follow_it(run_script, preloading, step):
    result = run_script(
        """
        import asyncio, ctypes, email.utils, sys, time
        import pynodeloop as node
        from pynodeloop import http, trace

        async def ask_date(url):
            response = await node.fetch(url, timeout=60_000)
            await response.bytes()
            return email.utils.parsedate_to_datetime(response.headers["date"]).timestamp()

        async def main(step):
            server = await http.create_server(lambda req, res: res.end()).listen(0, "127.0.0.1")
            url = f"http://127.0.0.1:{server.address().port}"
            connections, early, stalls = [], [], []
            server.on("connection", connections.append)
            with server, trace.watch(30_000, stalls.append), trace.record() as recording:
                date, now, began = await ask_date(url), node.now(), time.monotonic()
                late = [node.set_timeout(early.append, 60_000, 1).close]
                late += [asyncio.get_running_loop().call_later(60, early.append, 2).cancel]
                soon = [node.sleep(30), asyncio.ensure_future(asyncio.sleep(0.03))]
                ctypes.c_long.in_dll(ctypes.CDLL(None), "clock_step").value = step
                await node.Promise.all(soon)
                assert time.monotonic() - began >= 0.03
                assert abs(await ask_date(url) - date - step) < 60
                assert abs((node.now() - now) / 1000 - step) < 60
                assert (len(connections), early, stalls) == (1, [], [])
                assert 0 < node.process.uptime() < 60 and 0 < recording.duration < 60_000
                assert 0 <= trace.metrics().elapsed < 60_000
                for cancel in late:
                    cancel()

        node.run(main(int(sys.argv[1])))
        """,
        str(step),
        env=preloading("stepped_clock"),
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_a_load_test_goes_on_when_a_request_falls_due_while_its_alarm_is_set(
    run_script, preloading
):
    result = run_script(
        """
        import pynodeloop as node
        from pynodeloop import bench, http

        async def main():
            with http.create_server(lambda req, res: res.end()) as server:
                await server.listen(0, "127.0.0.1")
                url = f"http://127.0.0.1:{server.address().port}"
                for rate in 250, 500, 1000, 2000:
                    result = await bench.run_async(url, rate=rate, requests=100, timeout=60_000)
                    print(result.statuses)

        node.run(main())
        """,
        env=preloading("slow_clock"),
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "{200: 100}\n" * 4, "")
