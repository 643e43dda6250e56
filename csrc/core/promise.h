/* Promise, with ECMAScript's timing. */
#ifndef PNL_PROMISE_H
#define PNL_PROMISE_H

#include "core/invoke.h"

/* The head of an object that waits for a promise. Once that settles, a microtask runs
   action(loop, the reaction, the promise). */
typedef struct {
    PyObject_HEAD
    pnl_link link;
    pnl_action action;
    PyObject *context;
} pnl_reaction;

typedef enum { PNL_PENDING, PNL_FULFILLED, PNL_REJECTED } pnl_outcome;

/* The promise that then() returns is its own reaction, so a link of a chain is one object. */
typedef struct {
    pnl_reaction reaction;
    PyObject *on_fulfilled, *on_rejected;
    pnl_loop *loop;
    pnl_link reactions;  /* owned */
    PyObject *value;     /* while it is pending: NULL, or what _when_abandoned() was given */
    PyObject *traceback; /* of the reason when it was rejected; each await starts from it anew */
    uint32_t rejected_turn;
    uint8_t outcome;
    bool handled;
    bool launched : 1; /* it stands for an async callback, and the program never sees it */
    bool owed : 1;     /* it has woken a Task, which has yet to take the outcome */
    /* Certain to be held by the loop until its handler has run, and so hidden from the collector:
       it is a queued microtask, or the first reaction of a promise that is anchored. */
    bool anchored;
} pnl_promise;

int pnl_promise_setup(PyObject *module, pnl_state *state);

pnl_promise *pnl_promise_new(pnl_loop *loop);

/* A new reference to a promise for any value: a promise is itself, an awaitable is started. */
pnl_promise *pnl_promise_from(pnl_loop *loop, PyObject *value);

/* These settle a pending promise and ignore any other. Only `resolve` looks at the value: it
   follows a promise, a thenable, a coroutine or an asyncio Future. */
int pnl_promise_resolve(pnl_promise *promise, PyObject *value);
int pnl_promise_fulfill(pnl_promise *promise, PyObject *value);
int pnl_promise_reject(pnl_promise *promise, PyObject *reason);

/* Rejects with the exception that is set. One that ends the program stays set, giving -1. */
int pnl_promise_reject_raised(pnl_promise *promise);

/* The reaction's action and context must be set. It waits for one promise at a time. */
int pnl_promise_subscribe(pnl_promise *promise, pnl_reaction *reaction);

/* A Task that awaited it was cancelled. If nothing else waits, work that asked to is stopped. */
int pnl_promise_lose_waiter(pnl_promise *promise);

/* The promise that promise.then() would return. Either handler may be NULL. */
PyObject *pnl_promise_then(pnl_promise *promise, PyObject *on_fulfilled, PyObject *on_rejected);
PyObject *pnl_promise_finally(pnl_promise *promise, PyObject *callback);

/* Stores new resolve and reject functions for the promise; only the first call of either counts. */
int pnl_promise_resolvers(pnl_promise *promise, PyObject *functions[2]);

/* Calls executor(resolve, reject), and rejects the promise with what that raises. */
int pnl_promise_execute(pnl_promise *promise, PyObject *executor);

/* Reports the rejections that nothing has handled. True if that ran user code. */
bool pnl_rejections_report(pnl_loop *loop);

/* Shows the collector the anchored promises of a loop that is closing. */
void pnl_promises_unanchor(pnl_loop *loop);

/* The parts of the type that have files of their own. */
int pnl_resolvers_setup(PyObject *module, pnl_state *state);
int pnl_waiter_setup(PyObject *module, pnl_state *state);
int pnl_combination_setup(PyObject *module, pnl_state *state);
PyObject *pnl_promise_await(pnl_promise *promise);

typedef enum { PNL_ALL, PNL_ALL_SETTLED, PNL_ANY, PNL_RACE } pnl_combinator;
PyObject *pnl_promise_combine(pnl_loop *loop, pnl_combinator kind, PyObject *iterable);

#endif
