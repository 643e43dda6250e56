const assert = require("node:assert");
const fs = require("node:fs");
const { main } = require("./timing.js");

const DATA = fs.readFileSync("data");

main({
  read_callback(count, done) {
    fs.readFile("data", function onRead(err, data) {
      assert.ifError(err);
      assert(data.length === DATA.length);
      if (--count) return fs.readFile("data", onRead);
      assert(data.equals(DATA));
      done();
    });
  },

  read_promise(count, done) {
    fs.promises.readFile("data").then(function onRead(data) {
      assert(data.length === DATA.length);
      if (--count) {
        fs.promises.readFile("data").then(onRead);
      } else {
        assert(data.equals(DATA));
        done();
      }
    });
  },

  async read_await(count, done) {
    let data;
    for (let i = 0; i < count; i++) {
      data = await fs.promises.readFile("data");
      assert(data.length === DATA.length);
    }
    assert(data.equals(DATA));
    done();
  },

  write_callback(count, done) {
    fs.writeFile("copy", DATA, function onWritten(err) {
      assert.ifError(err);
      if (--count) return fs.writeFile("copy", DATA, onWritten);
      assert(fs.readFileSync("copy").equals(DATA));
      done();
    });
  },
});
