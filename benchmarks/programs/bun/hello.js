const options = { headers: { "Content-Type": "text/plain" } };
const answer = () => new Response("Hello, world!", options);
const answerAsync = async () => new Response("Hello, world!", options);

const pem = process.argv[3] && Bun.file(process.argv[3]);
const server = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  development: false,
  idleTimeout: 75,
  fetch: { plain: answer, async: answerAsync }[process.argv[2]],
  ...(pem && { tls: { key: pem, cert: pem } }),
});
console.log(String(server.port));
