const PIPED = { highWaterMark: 256 * 1024 }; // as pynodeloop reads a piped file
const source = process.argv[2] ? require("node:fs").createReadStream(process.argv[2], PIPED) : process.stdin;
source.pipe(process.stdout);
