import itertools
import sys

import pytest

from pynodeloop import bench


@pytest.fixture
def mixed(serve):
    statuses = itertools.cycle([200, 200, 500, None])

    def answer(req, res):
        res.write_head(status).end() if (status := next(statuses)) else req.socket.destroy()

    return bench.run(serve(answer) + "$a^$?x=&lt;b&gt;", requests=40)


def test_the_frame_has_a_row_for_each_request(mixed):
    frame = mixed.frame()
    assert list(frame.columns) == ["start", "latency", "status", "outcome"]
    assert frame.outcome.value_counts().to_dict() == {"2xx": 20, "non-2xx": 10, "error": 10}
    assert frame.status.isna().sum() == 10
    assert frame.start.is_monotonic_increasing


def test_the_chart_explains_itself_and_accounts_for_every_request(mixed):
    figure = mixed.plot()
    assert "10 failed" in figure.texts[0].get_text()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [
        "2xx response",
        "other response",
        "error or timeout",
        "percentile",
    ]
    requests, throughput, _ = figure.axes
    assert [len(line.get_xdata()) for line in requests.lines] == [20, 10, 10]
    rates, edges, _ = throughput.patches[-1].get_data()
    scale = 1 if throughput.get_xlabel().endswith("(s)") else 1000
    assert sum(rates * (edges[1:] - edges[:-1])) / scale == pytest.approx(40)


def test_a_notebook_gets_the_chart_and_the_url_as_text(mixed):
    page = mixed._repr_html_()
    assert page.startswith("<img ")
    assert "?x=&amp;lt;b&amp;gt;" in page


def test_a_result_without_requests_still_shows(serve):
    result = bench.run(serve(lambda req, res: None), duration=20)
    assert result.frame().empty
    assert "<img " in result._repr_html_()


def test_without_the_extra_a_frame_asks_for_it(mixed, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"pynodeloop\[lab\]"):
        mixed.frame()
