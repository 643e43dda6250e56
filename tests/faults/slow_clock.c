/* Preloaded so that time passes between two looks at a clock, as when a thread loses its CPU. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static _Thread_local unsigned looks;
    if (looks++ % 3 == 0)
        nanosleep(&(struct timespec){0, looks * 7919 % 500000}, NULL);
    return (int)syscall(SYS_clock_gettime, clock, now);
}
