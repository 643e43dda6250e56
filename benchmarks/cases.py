"""The registry: every case, in the order of the table."""

from benchmarks.asgi_cases import ASGI_CASES
from benchmarks.asyncio_cases import ASYNCIO_CASES
from benchmarks.call_cases import CALL_CASES
from benchmarks.child_cases import CHILD_CASES
from benchmarks.client_cases import CLIENT_CASES
from benchmarks.cluster_cases import CLUSTER_CASES
from benchmarks.express_cases import EXPRESS_CASES
from benchmarks.fs_cases import FS_CASES
from benchmarks.guest_cases import GUEST_CASES
from benchmarks.hello_cases import FOOTPRINT_CASES, HELLO_CASES
from benchmarks.latency_cases import LATENCY_CASES
from benchmarks.load_cases import LOAD_CASES
from benchmarks.manager_cases import MANAGER_CASES
from benchmarks.network_cases import NETWORK_CASES
from benchmarks.start_cases import START_CASES
from benchmarks.stdio_cases import STDIO_CASES
from benchmarks.text_cases import TEXT_CASES
from benchmarks.trace_cases import TRACE_CASES
from benchmarks.traffic_cases import TRAFFIC_CASES
from benchmarks.twin_cases import TWIN_CASES
from benchmarks.websocket_cases import WEBSOCKET_CASES
from benchmarks.worker_cases import WORKER_CASES

CASES = [
    *HELLO_CASES,
    *TWIN_CASES,
    *GUEST_CASES,
    *FS_CASES,
    *CALL_CASES,
    *STDIO_CASES,
    *TEXT_CASES,
    *CHILD_CASES,
    *WORKER_CASES,
    *CLUSTER_CASES,
    *NETWORK_CASES,
    *LATENCY_CASES,
    *ASYNCIO_CASES,
    *CLIENT_CASES,
    *LOAD_CASES,
    *EXPRESS_CASES,
    *WEBSOCKET_CASES,
    *ASGI_CASES,
    *TRAFFIC_CASES,
    *TRACE_CASES,
    *MANAGER_CASES,
    *FOOTPRINT_CASES,
    *START_CASES,
]
