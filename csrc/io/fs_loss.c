/* Writes that fail after their loop has closed, as it does at an exit. */
#include "io/fs.h"

static atomic_bool has_lost_data;

void pnl_fs_report_loss(const char *path, int error)
{
    has_lost_data = true;
    fprintf(stderr, "pynodeloop: data written to %s was lost: %s\n", path ? path : "a file",
            strerror(error));
}

void pnl_fs_unheard(pnl_job *base)
{
    pnl_fs_job *job = (pnl_fs_job *)base;
    if (job->error != 0)
        pnl_fs_report_loss(job->destination.text ? job->destination.text : job->path.text,
                           job->error);
}

#ifdef __GLIBC__

/* The last writes end after Python has, and so after the status has been chosen. */
static void correct_status(int status, void *Py_UNUSED(argument))
{
    if (status == 0 && has_lost_data) {
        fflush(NULL);
        _exit(1);
    }
}

static void forget_loss(void)
{
    has_lost_data = false;
}

static __attribute__((constructor)) void watch_exit(void)
{
    if (pthread_atfork(NULL, NULL, forget_loss) == 0)
        on_exit(correct_status, NULL);
}

#endif
