/* process.stdin, stdout and stderr.

   Descriptors 0, 1 and 2 are shared with print(), input() and other processes, so their flags are
   never changed: each call says for itself that it will not wait. */
#ifndef PNL_STDIO_H
#define PNL_STDIO_H

#include "faces/node/stream.h"

#include <poll.h>

typedef struct pnl_stdio_watch pnl_stdio_watch;

typedef struct pnl_stdio {
    pnl_stream stream;
    int descriptor;
    mode_t mode;
    PyObject *origin, *context; /* of the code that it works for */
    pnl_stdio_watch *watch;     /* borrowed; NULL unless it is waiting */
    /* Called in the poll phase for as long as the wait is over, and once if the loop closes. */
    void (*ready)(struct pnl_stdio *);
    unsigned long long transferred;
} pnl_stdio;

int pnl_stdio_setup(PyObject *module, pnl_state *state);

/* stdio.c. A subtype's tp_traverse and tp_clear end with these two. */
void *pnl_stdio_new(PyTypeObject *type, const pnl_stream_ops *ops, pnl_sides side, int descriptor);
int pnl_stdio_init(PyObject *self, PyObject *args, PyObject *keywords);
int pnl_stdio_traverse(pnl_stdio *self, visitproc visit, void *arg);
int pnl_stdio_clear(pnl_stdio *self);
/* Takes the origin and the context from the calling code. */
int pnl_stdio_note_caller(pnl_stdio *self);
void pnl_stdio_count(pnl_stdio *self, size_t size);
PyObject *pnl_stdio_error(const pnl_stdio *self, int number);
/* `event` is POLLIN or POLLOUT. A descriptor that has failed or ended is ready too. */
bool pnl_stdio_is_ready(int descriptor, short event);

/* stdio_watch.c. The wait keeps the stream and the loop alive, and replaces an earlier one. */
int pnl_stdio_watch_setup(PyObject *module, pnl_state *state);
int pnl_stdio_wait(pnl_stdio *self, int descriptor, short event);
void pnl_stdio_stop_waiting(pnl_stdio *self);
void pnl_stdio_set_referenced(pnl_stdio *self, bool referenced);

/* stdio_input.c */
int pnl_stdio_input_setup(PyObject *module, pnl_state *state);

/* stdio_output.c */
int pnl_stdio_output_setup(PyObject *module, pnl_state *state);
/* 1 if bytes put straight into the stream's descriptor would fare just as they would through
   write(); all earlier output has then gone there. */
int pnl_stdio_may_bypass(pnl_stream *stream);

/* stdio_held.c: the rest of a chunk that a full pipe has not taken yet. The process has one at
   most, and whatever else wants to write there, print() included, first waits for it to go. */
typedef struct {
    pnl_stdio stdio;
    PyObject *raw_file; /* what print() writes to in the end; None if writes are never held */
    PyObject *chunk;    /* NULL when nothing is held */
    Py_ssize_t sent;
    int failure;      /* the errno that ended the chunk, or 0 */
    bool shares_file; /* stdout and stderr lead to the same place */
    bool exiting;
} pnl_stdio_output;

/* Sends all of `chunk`, or with `may_hold` as much as fits. The outcome is in `chunk` and `failure`
   of `self`; -1 is for an exception, such as a signal handler's. */
int pnl_stdio_send(pnl_stdio_output *self, PyObject *chunk, bool may_hold);
void pnl_stdio_send_more(pnl_stdio_output *self);
/* Blocks until nothing is held. */
int pnl_stdio_catch_up(void);
bool pnl_stdio_is_behind(void);
void pnl_stdio_release(pnl_stdio_output *self);

#endif
