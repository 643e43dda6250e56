/* The calls that only Linux has, each with what stands in for it elsewhere. They report as system
   calls do. Compiling with -DPNL_PORTABLE takes the other path on Linux too, to test it. */
#ifndef PNL_PLATFORM_H
#define PNL_PLATFORM_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <time.h>
#include <uv.h>

#if defined(__linux__) && !defined(PNL_PORTABLE)
#define PNL_LINUX 1
#else
#define PNL_LINUX 0
#endif

#ifdef __APPLE__
#define PNL_TCP_KEEPIDLE TCP_KEEPALIVE
#define PNL_MODIFIED(status) ((status).st_mtimespec)
#define fdatasync fsync
#define MSG_CMSG_CLOEXEC 0
extern char **environ;
#else
#define PNL_TCP_KEEPIDLE TCP_KEEPIDLE
#define PNL_MODIFIED(status) ((status).st_mtim)
#endif

/* Each descriptor that these make closes at exec. The sockets do not block. */
int pnl_stream_socket(int family);
int pnl_accept(int listener, struct sockaddr *peer, socklen_t *size);
int pnl_pipe(int ends[2], bool blocks);
/* Zeroed memory for processes to map. */
int pnl_shared_file(const char *name, off_t size);

/* For a descriptor that blocks. They fail with EOPNOTSUPP where the kernel cannot do that. */
ssize_t pnl_read_now(int descriptor, void *data, size_t size);
ssize_t pnl_write_now(int descriptor, void *data, size_t size);
ssize_t pnl_splice_now(int source_pipe, int target_pipe, size_t size);

/* A wish: a refusal does no harm. */
void pnl_pipe_enlarge(int descriptor, int size);

/* How many connections wait at a listener that was readable; 1 where the kernel does not tell. */
int64_t pnl_waiting_connections(int listener);

/* They fail with ENOSYS where there are no such descriptors. */
int pnl_pidfd_open(pid_t pid);
int pnl_pidfd_signal(int descriptor, int number);

/* Needs Linux 5.11. Without it, what the program has made inheritable is inherited. */
void pnl_close_at_exec_from(int descriptor);

/* With short turns on a core, the calling thread goes ahead of others when it wakes, though its
   share stays the same. What it starts inherits them. Safe after vfork; needs Linux 6.12. */
void pnl_thread_set_short_turns(bool wanted);

/* The CPU clock of the calling thread, for another to read, or failing that the process's. */
clockid_t pnl_thread_cpu_clock(void);

/* Starts a thread that gets none of the program's signals, which would interrupt nothing there. */
int pnl_start_thread(uv_thread_t *thread, uv_thread_cb run, void *argument);
/* The same for one that nobody joins. */
int pnl_start_detached(uv_thread_cb run, void *argument);

#endif
