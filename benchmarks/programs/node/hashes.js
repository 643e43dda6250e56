const assert = require("node:assert");
const crypto = require("node:crypto");
const { countdown, main } = require("./timing.js");

main({
  pbkdf2(count, done, length, digest, expectedStart) {
    const step = countdown(count, done);

    function onKey(err, key) {
      assert.ifError(err);
      assert(key.length === Number(length));
      assert(key.toString("hex").startsWith(expectedStart));
      step();
    }

    for (let i = 0; i < count; i++) crypto.pbkdf2("a", "b", 100000, Number(length), digest, onKey);
  },
});
