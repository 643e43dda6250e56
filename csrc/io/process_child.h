/* Watching, signalling and reaping one child, without SIGCHLD and without touching any other.

   A pidfd does all three. Where the kernel or a sandbox refuses one, a thread waits for the exit
   without reaping, so that the pid stays ours until the loop has heard of it. Failures are -1 with
   errno set, and nothing here needs the GIL. */
#ifndef PNL_PROCESS_CHILD_H
#define PNL_PROCESS_CHILD_H

#include <signal.h>
#include <stdbool.h>

typedef struct {
    pid_t pid;
    int descriptor; /* readable once the child has exited */
    bool is_pidfd;
} pnl_child;

/* On failure the child has been killed and reaped. */
int pnl_child_watch(pnl_child *child, pid_t pid);

int pnl_child_signal(const pnl_child *child, int number);

/* 1 with `status` filled in, or 0 if it still runs. ECHILD means that something else reaped it. */
int pnl_child_reap(const pnl_child *child, siginfo_t *status);

/* Closes the descriptor. A child that still runs is left to a thread that will reap it. */
void pnl_child_release(const pnl_child *child, bool is_reaped);

#endif
