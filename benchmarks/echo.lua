-- Makes wrk a client of an echo server: what it sends is a response, and so is what comes back.

local head = "HTTP/1.1 200 OK\r\nContent-Length: 984\r\n\r\n"
local message = head .. string.rep("x", 1024 - #head)
local checked = false

function request()
   if checked then return message end
   checked = true -- wrk parses the first, unsent, as a request
   return "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
end
