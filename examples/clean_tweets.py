"""Cleans a large JSON array of tweets batch by batch, while the rest is still being read.

Each tweet is printed as one line of JSON, and the progress goes to stderr.

usage: pynodeloop clean_tweets.py TWEETS.json
"""

import json
import re

from pynodeloop import fs, process

RUDE = re.compile(r"\b(darn|heck)\b", re.IGNORECASE)
BETWEEN_TWEETS = re.compile(r"[\s,\[]*")
decoder = json.JSONDecoder()
unfinished = ""


def take_tweets(text):
    """Returns the whole tweets at the start of the text, and what is left of it."""
    tweets, end = [], 0
    while True:
        try:
            tweet, end = decoder.raw_decode(text, BETWEEN_TWEETS.match(text, end).end())
        except json.JSONDecodeError:
            return tweets, text[end:]
        tweets.append(tweet)


def clean(tweet):
    return tweet | {"text": RUDE.sub("****", tweet["text"])}


def do_on_new_batch(text):
    global unfinished
    tweets, unfinished = take_tweets(unfinished + text)
    if len(unfinished) > 1_000_000:
        raise SystemExit(f"{source.path}: no tweet at {unfinished[:40]!r}")
    process.stdout.write("".join(json.dumps(clean(tweet)) + "\n" for tweet in tweets))
    process.stderr.write(f"{len(tweets)} tweets cleaned, {source.bytes_read} bytes read\n")


def do_on_end():
    if unfinished.strip(" \t\r\n[") != "]":
        raise SystemExit(f"{source.path}: the array breaks off at {unfinished[:40]!r}")


if len(process.argv) != 3:
    raise SystemExit(__doc__)
source = fs.create_read_stream(process.argv[2], "utf8")
source.on("data", do_on_new_batch)
source.on("end", do_on_end)
