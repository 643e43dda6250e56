/* Preloaded to fail one allocation: the one that brings `allocations_left` down to zero, or
   else the first after it that may fail. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define FRAMES 24
#define OWN_FRAMES 2
#define NEAR_FRAMES 9

atomic_long allocations_left;
long allocations_spared;
int backtrace_descriptor = -1;
bool only_ours; /* otherwise Python's own fail too */

void *PyGILState_GetThisThreadState(void) __attribute__((weak));

/* By the file, since an optimised CPython has the rare half of a function under no name. */
static bool makes_thread_state(const Dl_info *place)
{
    Dl_info python;
    return dladdr(PyGILState_GetThisThreadState, &python) && python.dli_fbase == place->dli_fbase &&
           PyGILState_GetThisThreadState() == NULL;
}

static bool may_fail(void **frames, int count, bool resizes)
{
    for (int i = 0; i < count && i < NEAR_FRAMES; i++) {
        Dl_info place;
        if (!dladdr(frames[i], &place))
            continue;
        if (strstr(place.dli_fname, "stdc++") || strstr(place.dli_fname, "ada_"))
            return false; /* the URL parser's C++ throws, and so aborts */
        if (resizes && strstr(place.dli_fname, "/libuv") && i <= OWN_FRAMES)
            return false; /* libuv aborts if its table of descriptors cannot grow */
        if (makes_thread_state(&place))
            return false; /* CPython ends the process if a thread can have no state */
        if (place.dli_sname && strstr(place.dli_sname, "_PyEval_EvalFrame"))
            break;
        const char *ours[] = {"/_native.", "/libuv", "/libssl", "/libcrypto", "/libz."};
        for (size_t j = 0; j < sizeof(ours) / sizeof(*ours); j++) {
            if (strstr(place.dli_fname, ours[j]))
                return true;
        }
    }
    return !only_ours;
}

static bool fails(bool resizes)
{
    if (allocations_left <= 0 || atomic_fetch_sub(&allocations_left, 1) != 1)
        return false;
    void *frames[FRAMES];
    int count = backtrace(frames, FRAMES);
    if (!may_fail(frames, count, resizes)) {
        allocations_spared++;
        allocations_left = 1;
        return false;
    }
    backtrace_symbols_fd(frames, count, backtrace_descriptor);
    errno = ENOMEM;
    return true;
}

#define REPLACE(name, parameters, arguments)                                                       \
    void *name parameters                                                                          \
    {                                                                                              \
        static void *(*real)parameters;                                                            \
        if (real == NULL)                                                                          \
            real = dlsym(RTLD_NEXT, #name);                                                        \
        return fails(strcmp(#name, "realloc") == 0) ? NULL : real arguments;                       \
    }

REPLACE(malloc, (size_t size), (size))
REPLACE(calloc, (size_t count, size_t size), (count, size))
REPLACE(realloc, (void *block, size_t size), (block, size))
REPLACE(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
