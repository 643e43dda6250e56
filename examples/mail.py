"""Sends mail with an asyncio library, unchanged, while a timer shows that the loop goes on.

It needs `pip install aiosmtplib aiosmtpd`, and a server: `python -m aiosmtpd -n`.
"""

from email.message import EmailMessage

import aiosmtplib

from pynodeloop import clear_interval, process, set_interval, spawn

message = EmailMessage()
message["From"] = "loop@example.com"
message["To"] = "reader@example.com"
message["Subject"] = "Hello from the loop"
message.set_content("This was sent without blocking.")

port = int(process.argv[2]) if len(process.argv) > 2 else 8025
ticker = set_interval(print, 500, "Still sending")
sending = spawn(
    aiosmtplib.send(message, hostname="127.0.0.1", port=port, local_hostname="localhost")
)
sending.then(lambda: print("Sent")).finally_(lambda: clear_interval(ticker))
