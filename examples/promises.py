"""A promise settles once, with any value, and `then`, `catch` and `all` pass that on."""

from pynodeloop import Promise, set_timeout


def do_work(resolve, reject):
    def finish():
        reject("Things went wrong")
        resolve([7, 4, 1])  # too late: a settled promise never changes

    set_timeout(finish, 2000)


def add(a, b):
    return Promise(lambda resolve: set_timeout(resolve, 100, a + b))


work = Promise(do_work)
work.then(lambda result: print("Success!", result)).catch(lambda error: print("Error!", error))

add(1, 2).then(lambda total: add(total, 4)).then(lambda total: print("Chained:", total))
Promise.all([add(1, 1), add(2, 2)]).then(lambda totals: print("All:", totals))
Promise.all([add(1, 1), work]).catch(lambda error: print("Not all:", error))
