"""A value that comes later cannot be returned: it is passed to a callback, after any error.

usage: pynodeloop callbacks.py [PLACE]
"""

from pynodeloop import process, set_timeout

PLACES = {"Boston": (42.36, -71.06), "Atlantis": (31.25, -24.25)}
FORECASTS = {(42.36, -71.06): "Light rain, 12 degrees"}


def add_by_return(a, b):
    set_timeout(lambda: a + b, 200)


def add(a, b, callback):
    set_timeout(lambda: callback(a + b), 200)


def geocode(place, callback):
    found = PLACES.get(place)
    set_timeout(callback, 200, None if found else "Unable to find location", found)


def forecast(position, callback):
    found = FORECASTS.get(position)
    set_timeout(callback, 200, None if found else "Unable to get a forecast", found)


def on_position(err, position):
    if err:
        return print("Error:", err)
    print("Position:", *position)
    return forecast(position, on_forecast)


def on_forecast(err, text):
    print(f"Error: {err}" if err else text)


print(add_by_return(1, 4))
add(1, 4, print)
geocode(process.argv[2] if len(process.argv) > 2 else "Boston", on_position)
