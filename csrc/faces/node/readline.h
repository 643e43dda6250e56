/* LineReader: the base of readline's Interface. It cuts bytes into lines, one as each is wanted. */
#ifndef PNL_READLINE_H
#define PNL_READLINE_H

#include "base/state.h"

typedef struct pnl_line_reader pnl_line_reader;

int pnl_readline_setup(PyObject *module, pnl_state *state);

/* Emits the next line and returns it, or None if none is ready. */
PyObject *pnl_line_next(pnl_line_reader *reader);
/* The same, but None while anybody listens, so that it runs no user code. */
PyObject *pnl_line_next_unheard(pnl_line_reader *reader);

/* readline_iterator.c. `wait()` gives a coroutine for the next line, when none is ready. */
int pnl_line_iterator_setup(PyObject *module, pnl_state *state);
PyObject *pnl_line_iterator_new(pnl_line_reader *reader, PyObject *wait);

#endif
