const source = process.argv[2] ? require("node:fs").createReadStream(process.argv[2]) : process.stdin;
source.pipe(process.stdout);
