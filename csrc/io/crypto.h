/* What pynodeloop.crypto calls, and what its parts share. */
#ifndef PNL_CRYPTO_H
#define PNL_CRYPTO_H

#include "base/state.h"
#include "proto/pbkdf2_hmac.h"

/* Node's limit on every size and count. */
#define PNL_CRYPTO_MAX INT32_MAX

int pnl_crypto_setup(PyObject *module, pnl_state *state);
int pnl_crypto_jobs_setup(PyObject *module);

/* An int from `least` to `most`. */
int pnl_crypto_parse_int(PyObject *value, const char *argument, Py_ssize_t least, Py_ssize_t most,
                         Py_ssize_t *result);

/* Raises "`argument` must be `expected`, not <value>" as a ValueError. Returns -1. */
int pnl_crypto_raise_value(const char *code, const char *argument, const char *expected,
                           PyObject *value);

/* The digest of this name, for the caller to free, or NULL with an exception set. */
EVP_MD *pnl_crypto_find_digest(pnl_state *state, PyObject *name, const char *argument,
                               bool for_hmac);

/* A status, and OpenSSL's reason for it, which only the thread that did the work can read. */
typedef struct {
    pnl_crypto_status status;
    unsigned long reason;
} pnl_crypto_outcome;

pnl_crypto_outcome pnl_crypto_outcome_of(pnl_crypto_status status);

/* 0 if the work was done, otherwise -1 with an exception set. */
int pnl_crypto_check(pnl_crypto_outcome outcome);

/* Drops a bytes object, or NULL, and wipes it if nobody else holds it. */
void pnl_crypto_drop_secret(PyObject *secret);

/* Work on the calling thread, without the GIL. Its watch stops it when the process exits, and the
   exit waits for that: a daemon thread would not survive OpenSSL's clean-up. */
typedef struct {
    pnl_crypto_watch watch;
    PyThreadState *thread;
    uint64_t next_signal_check;
} pnl_crypto_section;

/* If `interruptible`, signal handlers run now and then, and one that raises stops the work. */
void pnl_crypto_section_enter(pnl_crypto_section *section, bool interruptible);
void pnl_crypto_section_leave(pnl_crypto_section *section);

/* Around a pool thread's use of OpenSSL, whose locks a forked child would find held for ever. A
   fork waits until each such thread has left, or is at a look of its watch. */
pnl_crypto_watch pnl_crypto_job_enter(const atomic_bool *cancelled);
void pnl_crypto_job_leave(void);

#endif
