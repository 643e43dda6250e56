/* A descriptor that becomes readable after a time, finer than the milliseconds of any loop's
   timers. It stays so until it is set again. Its owner closes it. */
#ifndef PNL_ALARM_H
#define PNL_ALARM_H

#include <stdint.h>

/* These give -1 with errno set. */
int pnl_alarm_open(void);
/* 0 nanoseconds turns it off. */
int pnl_alarm_set(int alarm, uint64_t nanoseconds);

#endif
