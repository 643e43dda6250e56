#include "io/crypto.h"

#include "base/arguments.h"
#include "base/errors.h"

#include <openssl/err.h>
#include <uv.h>

/* Names match in any case, so their spellings have no useful bound of their own. */
#define MAX_CACHED_DIGESTS 64
/* Taking the GIL back can cost a switch interval of 5 ms, so it must be rare. */
#define SIGNAL_CHECK_NANOSECONDS (50 * 1000 * 1000)

int pnl_crypto_parse_int(PyObject *value, const char *argument, Py_ssize_t least, Py_ssize_t most,
                         Py_ssize_t *result)
{
    if (pnl_size_parse(value, argument, result) < 0)
        return -1;
    if (*result >= least && *result <= most)
        return 0;
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_OUT_OF_RANGE",
                                   "%s must be from %zd to %zd, not %R", argument, least, most,
                                   value));
}

int pnl_crypto_raise_value(const char *code, const char *argument, const char *expected,
                           PyObject *value)
{
    return pnl_raise(
        pnl_error_new(PyExc_ValueError, code, "%s must be %s, not %R", argument, expected, value));
}

pnl_crypto_outcome pnl_crypto_outcome_of(pnl_crypto_status status)
{
    pnl_crypto_outcome outcome = {.status = status};
    if (status != PNL_CRYPTO_DONE) {
        outcome.reason = ERR_peek_error();
        ERR_clear_error();
    }
    return outcome;
}

int pnl_crypto_check(pnl_crypto_outcome outcome)
{
    if (outcome.status == PNL_CRYPTO_DONE)
        return 0;
    if (PyErr_Occurred()) /* a signal handler stopped the work */
        return -1;
    if (outcome.status == PNL_CRYPTO_NO_MEMORY) {
        PyErr_NoMemory();
        return -1;
    }
    const char *reason = ERR_reason_error_string(outcome.reason);
    return pnl_raise(pnl_error_new(PyExc_RuntimeError, "ERR_CRYPTO_OPERATION_FAILED",
                                   "OpenSSL failed: %s", reason ? reason : "no reason given"));
}

void pnl_crypto_drop_secret(PyObject *secret)
{
    if (secret != NULL && pnl_is_unique(secret))
        OPENSSL_cleanse(PyBytes_AS_STRING(secret), (size_t)PyBytes_GET_SIZE(secret));
    Py_XDECREF(secret);
}

/* Digests by name */

static EVP_MD *fetch_digest(const char *name)
{
    /* Only the older table knows aliases such as "RSA-SHA256". */
    const EVP_MD *aliased = EVP_get_digestbyname(name);
    EVP_MD *digest = EVP_MD_fetch(NULL, aliased ? EVP_MD_get0_name(aliased) : name, NULL);
    ERR_clear_error();
    if (digest != NULL && EVP_MD_is_a(digest, "NULL")) {
        EVP_MD_free(digest);
        return NULL;
    }
    return digest;
}

static void free_digest(PyObject *capsule)
{
    EVP_MD_free(PyCapsule_GetPointer(capsule, NULL));
}

/* A new reference to the capsule that holds the digest. Fetching costs more than a short hash. */
static PyObject *cached_digest(PyObject *cache, PyObject *name, const char *argument)
{
    PyObject *capsule = PyDict_GetItemWithError(cache, name);
    if (capsule != NULL || PyErr_Occurred())
        return Py_XNewRef(capsule);
    Py_ssize_t size;
    const char *text = PyUnicode_IS_ASCII(name) ? PyUnicode_AsUTF8AndSize(name, &size) : NULL;
    EVP_MD *digest = text != NULL && strlen(text) == (size_t)size ? fetch_digest(text) : NULL;
    if (digest == NULL) {
        pnl_crypto_raise_value("ERR_CRYPTO_INVALID_DIGEST", argument,
                               "the name of a digest, such as 'sha256'", name);
        return NULL;
    }
    capsule = PyCapsule_New(digest, NULL, free_digest);
    /* An entry is never replaced, since another thread may be borrowing it. */
    if (capsule == NULL)
        EVP_MD_free(digest);
    else if (PyUnicode_CheckExact(name) && PyDict_GET_SIZE(cache) < MAX_CACHED_DIGESTS &&
             PyDict_SetDefault(cache, name, capsule) == NULL)
        Py_CLEAR(capsule);
    return capsule;
}

EVP_MD *pnl_crypto_find_digest(pnl_state *state, PyObject *name, const char *argument,
                               bool for_hmac)
{
    if (!PyUnicode_Check(name)) {
        pnl_raise_type(argument, "a str", name);
        return NULL;
    }
    PyObject *capsule = cached_digest(state->digests, name, argument);
    if (capsule == NULL)
        return NULL;
    EVP_MD *digest = PyCapsule_GetPointer(capsule, NULL);
    int status;
    if (for_hmac && !pnl_hmac_accepts(digest))
        status = pnl_crypto_raise_value("ERR_CRYPTO_INVALID_DIGEST", argument,
                                        "a digest of fixed length", name);
    else
        status = pnl_crypto_check(
            pnl_crypto_outcome_of(EVP_MD_up_ref(digest) ? PNL_CRYPTO_DONE : PNL_CRYPTO_FAILED));
    Py_DECREF(capsule);
    return status < 0 ? NULL : digest;
}

/* Sections */

static atomic_int open_sections;
static atomic_bool exiting;
static int init_status;

static void release_gil(pnl_crypto_section *section)
{
    open_sections++;
    section->thread = PyEval_SaveThread();
}

void pnl_crypto_section_leave(pnl_crypto_section *section)
{
    open_sections--; /* first, since a daemon thread never gets the GIL once Python is ending */
    PyEval_RestoreThread(section->thread);
}

static bool run_signal_handlers(pnl_crypto_watch *watch)
{
    pnl_crypto_section *section = (pnl_crypto_section *)watch;
    if (uv_hrtime() < section->next_signal_check)
        return false;
    pnl_crypto_section_leave(section);
    bool raised = PyErr_CheckSignals() < 0;
    release_gil(section);
    section->next_signal_check = uv_hrtime() + SIGNAL_CHECK_NANOSECONDS;
    return raised;
}

void pnl_crypto_section_enter(pnl_crypto_section *section, bool interruptible)
{
    section->watch = (pnl_crypto_watch){&exiting, interruptible ? run_signal_handlers : NULL};
    section->next_signal_check = uv_hrtime() + SIGNAL_CHECK_NANOSECONDS;
    release_gil(section);
}

/* Runs after Python has ended, so no section can open, and before OpenSSL cleans up. */
static void stop_sections(void)
{
    exiting = true;
    while (open_sections > 0)
        uv_sleep(1);
}

/* Jobs and forks. Each side counts itself before it looks at the other, and a job gives way. */

static atomic_int jobs_at_work, forks;

static void begin_work(void)
{
    for (jobs_at_work++; forks > 0; jobs_at_work++) {
        jobs_at_work--;
        uv_sleep(1);
    }
}

void pnl_crypto_job_leave(void)
{
    jobs_at_work--;
}

static bool give_way_to_fork(pnl_crypto_watch *Py_UNUSED(watch))
{
    if (forks > 0) {
        pnl_crypto_job_leave();
        begin_work();
    }
    return false;
}

pnl_crypto_watch pnl_crypto_job_enter(const atomic_bool *cancelled)
{
    begin_work();
    return (pnl_crypto_watch){cancelled, give_way_to_fork};
}

static void before_fork(void)
{
    forks++;
    while (jobs_at_work > 0)
        uv_sleep(1);
}

static void after_fork(void)
{
    forks--;
}

static void forget_parents_threads(void)
{
    open_sections = 0;
    jobs_at_work = 0;
    forks = 0;
}

static void init_once(void)
{
    init_status =
        pthread_atfork(before_fork, after_fork, forget_parents_threads) | Py_AtExit(stop_sections);
}

int pnl_crypto_setup(PyObject *module, pnl_state *state)
{
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, init_once);
    if (init_status != 0) {
        PyErr_SetString(PyExc_RuntimeError, "the handlers for fork and exit could not be set up");
        return -1;
    }
    if ((state->digests = PyDict_New()) == NULL)
        return -1;
    return pnl_crypto_jobs_setup(module);
}
