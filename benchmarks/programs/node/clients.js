const http = require("http");

function check(status, body) {
  if (status !== 200 || body !== "Hello, world!") throw new Error(`a wrong response: ${status} ${body}`);
}

require("./timing").main({
  request(count, done, connections, url) {
    let asked = 0;
    let unanswered = count;
    const ask = () => asked < count && http.get(`${url}${asked++}`, answered);
    function answered(res) {
      let body = "";
      res.on("data", (chunk) => (body += chunk)).on("end", () => {
        check(res.statusCode, body);
        // A tick later the socket is free again, so that no second one is opened.
        process.nextTick(--unanswered ? ask : done);
      });
    }
    for (let i = 0; i < connections; i++) ask();
  },

  fetch(count, done, connections, url) {
    let asked = 0;
    async function work() {
      while (asked < count) {
        const response = await fetch(`${url}${asked++}`);
        check(response.status, await response.text());
      }
    }
    Promise.all(Array.from({ length: connections }, work)).then(done);
  },
});
