/* Starting a program.

   uv_spawn takes SIGCHLD for the whole process. posix_spawn cannot change the user, and subprocess
   cannot place a descriptor beyond the first three. */
#ifndef PNL_PROCESS_LAUNCH_H
#define PNL_PROCESS_LAUNCH_H

#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    char **paths; /* where the program may be, in order; this and the next two end with NULL */
    char **arguments, **environment;
    const char *directory; /* may be NULL */
    int *descriptors;      /* the source of each of the child's, or -1 for closed; overwritten */
    int descriptor_count;
    uid_t uid; /* -1 leaves it */
    gid_t gid;
    bool detached;
} pnl_launch;

typedef struct {
    int error;        /* a positive errno */
    const char *call; /* a literal, whose address is the same in the child */
} pnl_launch_failure;

/* Returns the pid once the program runs, or -1 with no child left. Needs no GIL. */
pid_t pnl_launch_run(pnl_launch *launch, pnl_launch_failure *failure);

#endif
