/* Node's stream state machine. Every stream, whether written in Python or in C, is this one struct
   and a table of operations; the order of events is decided here and nowhere else.

   A function that returns int gives -1 with an exception set, which is most often a listener's. All
   may run user code, so the caller holds a reference to the stream and is inside pnl_invoke or a
   call from Python. An `error` parameter is borrowed, and NULL means success. */
#ifndef PNL_STREAM_H
#define PNL_STREAM_H

#include "base/arguments.h"
#include "core/emitter.h"
#include "core/promise.h"

#define PNL_HIGH_WATER_MARK 65536
#define PNL_OBJECT_HIGH_WATER_MARK 16

typedef struct pnl_stream pnl_stream;

/* Each may be NULL. An operation ends, at once or later, by calling the function named beside it.
   One that raises before it has done so fails with that exception. */
typedef struct {
    int (*construct)(pnl_stream *);             /* pnl_stream_constructed */
    int (*read)(pnl_stream *, Py_ssize_t size); /* pnl_readable_push */
    /* pnl_writable_written. The chunks are bytes, unless the stream is in object mode or keeps
       strings. There is only one, unless `writer.batches` is set. */
    int (*write)(pnl_stream *, PyObject *const *chunks, Py_ssize_t count);
    int (*final)(pnl_stream *); /* pnl_writable_finalized, or it returns 1 for nothing to do */
    int (*destroy)(pnl_stream *, PyObject *error); /* pnl_stream_destroyed */

    /* For a stream whose read, write and final are pnl_transform_read, _write and _final. */
    int (*transform)(pnl_stream *, PyObject *chunk); /* pnl_transform_done */
    int (*flush)(pnl_stream *);                      /* pnl_transform_flushed */

    /* Sees each write() and end() first, with a NULL chunk for a bare end(). It may raise to the
       caller, or return 1 to have the call do nothing. */
    int (*admit)(pnl_stream *, PyObject *chunk, bool last);
    /* Nobody will read any more. Without this, the stream is destroyed. */
    int (*abandon)(pnl_stream *);
    /* What was piped into it closed before its end. */
    int (*source_failed)(pnl_stream *, PyObject *error);
    /* Just before "finish" is emitted. */
    int (*finished)(pnl_stream *);
} pnl_stream_ops;

typedef enum { PNL_UNDECIDED, PNL_FLOWING, PNL_PAUSED } pnl_flow;

typedef struct {
    pnl_ring chunks;   /* of PyObject * */
    Py_ssize_t offset; /* how much of the first chunk read(n) has taken */
    Py_ssize_t length, high_water_mark;
    PyObject *decoder, *encoding;
    PyObject *pipes; /* NULL or a list */
    uint8_t flow, notices_queued;
    bool exists : 1, object_mode : 1;
    bool fetching : 1; /* the read operation has been called, and has not pushed */
    bool in_call : 1;  /* a push now would be inside the read operation, so it only buffers */
    bool at_eof : 1, end_queued : 1, end_emitted : 1;
    bool wants_notice : 1, notice_given : 1, eof_unannounced : 1; /* of the "readable" event */
    bool has_data_listener : 1, has_readable_listener : 1;
    bool resume_queued : 1, fill_queued : 1;
    bool paused_by_user : 1, resumed_by_user : 1, did_read : 1;
} pnl_reader;

typedef struct {
    pnl_ring queue; /* of pnl_queued_write */
    Py_ssize_t length, high_water_mark, in_flight;
    PyObject *callbacks, *end_callbacks; /* NULL or lists: of the write in flight, and of end() */
    PyObject *encoding;                  /* NULL for UTF-8 */
    pnl_promise *drained;
    uint32_t corks, unreported; /* operations whose outcome has yet to be told */
    bool exists : 1, object_mode : 1, keeps_strings : 1, batches : 1;
    bool writing : 1, in_call : 1, emptying : 1, needs_drain : 1, report_queued : 1;
    bool ending : 1, ended : 1, final_called : 1, finalizing : 1, prefinished : 1, finished : 1;
    bool outlives_pipes : 1; /* pipe() does not end it, as for stdout */
} pnl_writer;

typedef struct {
    PyObject *chunk, *callback;
} pnl_queued_write;

struct pnl_stream {
    pnl_emitter emitter;
    pnl_loop *loop;
    const pnl_stream_ops *ops;
    PyObject *error; /* the first, or NULL */
    pnl_reader reader;
    pnl_writer writer;
    Py_ssize_t length_before_transform;
    bool constructing : 1, construct_called : 1, constructed : 1;
    bool destroyed : 1, destroying : 1, closed : 1, error_emitted : 1, close_emitted : 1;
    bool destroyed_by_user : 1;
    bool auto_destroy : 1, emit_close : 1, allow_half_open : 1;
    bool transforming : 1, flushing : 1, transform_held : 1;
    bool is_socket : 1;    /* "close" says whether there was an error */
    bool quiet_errors : 1; /* an "error" that nobody listens for is dropped */
};

typedef enum { PNL_READABLE = 1, PNL_WRITABLE = 2, PNL_DUPLEX = 3 } pnl_sides;

#define PNL_NAME(stream, name) (((pnl_emitter *)(stream))->state->names.name)

int pnl_stream_setup(PyObject *module, pnl_state *state);

/* stream.c: what both sides share. A subtype's tp_traverse and tp_clear end with these two. */
void *pnl_stream_new(pnl_loop *loop, PyTypeObject *type, const pnl_stream_ops *ops,
                     pnl_sides sides);
/* For an object that is seldom used as a stream: it has no loop until pnl_stream_check. */
void *pnl_stream_new_unbound(pnl_state *state, PyTypeObject *type, const pnl_stream_ops *ops,
                             pnl_sides sides);
int pnl_stream_bind(pnl_stream *stream);

/* The entry check of a call from Python. */
static inline int pnl_stream_check(pnl_stream *stream)
{
    return stream->loop ? pnl_loop_check(stream->loop) : pnl_stream_bind(stream);
}

int pnl_stream_traverse(pnl_stream *stream, visitproc visit, void *arg);
int pnl_stream_clear(pnl_stream *stream);
/* Queues the construct operation; reads, writes and destruction wait for it. */
int pnl_stream_construct(pnl_stream *stream);
int pnl_stream_constructed(pnl_stream *stream, PyObject *error);
int pnl_stream_destroy(pnl_stream *stream, PyObject *error);
int pnl_stream_destroyed(pnl_stream *stream, PyObject *error);
/* Destroys the stream with the error, or only emits that where auto_destroy is off. */
int pnl_stream_fail(pnl_stream *stream, PyObject *error);
/* The same, from a tick or the loop: an error that is only emitted does not wait for a tick. */
int pnl_stream_fail_now(pnl_stream *stream, PyObject *error);
int pnl_stream_abandon(pnl_stream *stream);
/* Destroys the stream if auto_destroy is on and both of its sides are done. */
int pnl_stream_side_done(pnl_stream *stream);
/* Passes the exception that is set to `end`, one of the functions that take an error. An exception
   that asks for an exit stays set. */
int pnl_stream_end_raised(pnl_stream *stream, int (*end)(pnl_stream *, PyObject *));
/* pnl_stream_fail with a new RuntimeError. */
int pnl_stream_misused(pnl_stream *stream, const char *code, const char *message);
/* Fails the stream for an operation that ended again, with the error if it had one. */
int pnl_stream_ended_twice(pnl_stream *stream, PyObject *error);

/* stream_readable.c. push and unshift return whether more is wanted, and a NULL chunk is the end.
 */
int pnl_readable_push(pnl_stream *stream, PyObject *chunk);
int pnl_readable_push_bytes(pnl_stream *stream, const char *data, size_t size);
int pnl_readable_unshift(pnl_stream *stream, PyObject *chunk);
/* A size of -1 is unspecified. Returns None when there is nothing to give. */
PyObject *pnl_readable_read(pnl_stream *stream, Py_ssize_t size);
/* read(0): starts a read operation if one is due, or the end. */
int pnl_readable_prod(pnl_stream *stream);
int pnl_readable_fill_later(pnl_stream *stream);
int pnl_readable_resume(pnl_stream *stream);
int pnl_readable_pause(pnl_stream *stream);
int pnl_readable_set_encoding(pnl_stream *stream, PyObject *encoding);
int pnl_readable_listeners_changed(pnl_emitter *emitter, PyObject *event, bool added);

/* stream_chunks.c: the reader's buffer. */
PyObject *pnl_chunk_encode(PyObject *value, PyObject *encoding);
int pnl_chunk_refuse_none(void);
Py_ssize_t pnl_chunk_length(bool object_mode, PyObject *chunk);
int pnl_chunks_add(pnl_reader *reader, PyObject *chunk, bool in_front);
Py_ssize_t pnl_chunks_first_length(const pnl_reader *reader);
PyObject *pnl_chunks_take(pnl_reader *reader, Py_ssize_t size);
void pnl_chunks_clear(pnl_reader *reader);

/* stream_writable.c. write returns whether more is wanted. `callback` may be NULL, and so may the
   chunk of end. Chunks come from pnl_stream_chunk, whose `encoding` may be NULL. */
PyObject *pnl_stream_chunk(pnl_stream *stream, PyObject *value, PyObject *encoding);
int pnl_writable_write(pnl_stream *stream, PyObject *chunk, PyObject *callback);
int pnl_writable_end(pnl_stream *stream, PyObject *chunk, PyObject *callback);
int pnl_writable_written(pnl_stream *stream, PyObject *error);
int pnl_writable_finalized(pnl_stream *stream, PyObject *error);
/* Starts what is queued, once nothing holds it back any more. */
int pnl_writable_proceed(pnl_stream *stream);
/* The same once it is constructed, when a stream that was ended finishes at once. */
int pnl_writable_begin(pnl_stream *stream);
/* Tells those who wait that the stream was destroyed. */
int pnl_writable_abort(pnl_stream *stream);
/* Fails the write in flight, if there is one, of a stream that has been destroyed. */
int pnl_writable_cancel(pnl_stream *stream);
PyObject *pnl_writable_drain(pnl_stream *stream);
int pnl_writable_reject_drain(pnl_stream *stream);

static inline bool pnl_writable_is_open(const pnl_stream *stream)
{
    return stream->writer.exists && !stream->writer.ending && !stream->destroyed && !stream->error;
}

/* stream_transform.c. `chunk` may be NULL. */
int pnl_transform_read(pnl_stream *stream, Py_ssize_t size);
int pnl_transform_write(pnl_stream *stream, PyObject *const *chunks, Py_ssize_t count);
int pnl_transform_final(pnl_stream *stream);
int pnl_transform_done(pnl_stream *stream, PyObject *error, PyObject *chunk);
int pnl_transform_flushed(pnl_stream *stream, PyObject *error, PyObject *chunk);

/* stream_iteration.c: `async for`. Leaving early abandons the stream if `abandons`. */
int pnl_iteration_setup(PyObject *module, pnl_state *state);
PyObject *pnl_readable_iterate(pnl_stream *stream, bool abandons);

/* stream_pipe.c. A NULL destination unpipes all. */
int pnl_pipe_setup(PyObject *module, pnl_state *state);
int pnl_stream_pipe(pnl_stream *source, pnl_stream *destination, bool end);
/* A pipe for pipeline(), which itself ends the destination and closes the source. */
int pnl_stream_feed(pnl_stream *source, pnl_stream *destination);
int pnl_stream_unpipe(pnl_stream *source, pnl_stream *destination);
/* Borrowed: the destination, if one pipe is all that reads the source and it leads to a native
   sink. No Python code then sees the chunks, so a native source may choose their size. */
pnl_stream *pnl_stream_sole_destination(pnl_stream *source);

/* stream_user.c: streams whose operations are Python functions. */
PyObject *pnl_user_stream_new(PyTypeObject *type, PyObject *args, PyObject *keywords);
int pnl_user_stream_init(pnl_stream *stream, PyObject *args, PyObject *keywords);
bool pnl_stream_is_users(const pnl_stream *stream);
/* Whether it would ever call the function that an option such as "read" gives. */
bool pnl_user_stream_calls(const pnl_stream *stream, const char *name);

/* stream_from.c */
int pnl_iterator_stream_setup(PyObject *module, pnl_state *state);

/* stream_options.c: applies Node's options, such as high_water_mark, from a dict or NULL. */
int pnl_stream_configure(pnl_stream *stream, PyObject *options);

#endif
