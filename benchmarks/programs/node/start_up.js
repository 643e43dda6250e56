setImmediate(console.log, "started");
