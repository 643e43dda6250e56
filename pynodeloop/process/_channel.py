"""The child's end of the message channel. It joins a loop only when the program first uses it."""

import os
import threading
from collections.abc import Hashable

from .. import _ipc
from .._uncaught import process_events

_EVENTS = ("message", "disconnect")

_end = _ipc.claim_end()
_owner = os.getpid()
_channel: _ipc.Channel | None = None


def exists() -> bool:
    """Say whether this process, and not one that it was forked from, was given a channel."""
    return _end is not None and _owner == os.getpid()


def get_channel() -> _ipc.Channel:
    """Return the channel, on the loop of the thread that first asks."""
    global _channel
    if _channel is None:
        if _end is None or not exists():
            raise _ipc.closed_error()
        _channel = _ipc.Channel(process_events, *_end).unref()
        os.close(_end[0])
    return _channel


def is_connected() -> bool:
    """Say whether messages can be sent."""
    if not exists():
        return False
    if _channel is None and threading.current_thread() is not threading.main_thread():
        return True  # a mere question must not tie the channel to this thread
    return get_channel().connected


def send(message: object, callback: _ipc.Callback | None = None) -> bool:
    """Send a message to the parent, and say whether more is welcome."""
    return get_channel().send(message, callback)


def disconnect() -> None:
    """Close the channel to the parent, after the messages that have been sent."""
    get_channel().disconnect()


def _on_new_listener(event: Hashable) -> None:
    if event in _EVENTS and exists():
        get_channel().ref()


def _on_removed_listener(event: Hashable) -> None:
    if event in _EVENTS and exists() and not any(map(process_events.listener_count, _EVENTS)):
        get_channel().unref()


def follow_listeners() -> None:
    """Have the channel keep the loop alive while it has listeners, from now on."""
    for event, hook in ("newListener", _on_new_listener), ("removeListener", _on_removed_listener):
        if exists() and hook not in process_events.listeners(event):
            process_events.on(event, hook)
    if _channel is not None:
        _channel._watch_for_listener()
