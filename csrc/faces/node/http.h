/* Node's face of an HTTP server: IncomingMessage and ServerResponse. */
#ifndef PNL_NODE_HTTP_H
#define PNL_NODE_HTTP_H

#include "faces/node/stream.h"
#include "io/http_connection.h"

/* Python objects for the head's parts are made when they are first asked for. */
typedef struct {
    pnl_stream stream;
    pnl_http_connection *connection; /* NULL in a client's response, which extends this */
    PyObject *head;                  /* bytes: from the method to the end of the fields */
    PyObject *method, *url, *headers, *trailers;
    pnl_buffer raw_trailers;
    uint32_t method_size, target_size, fields_start;
    uint8_t method_index, minor_version;
    bool complete, aborted, discards;
} pnl_request;

#define PNL_OUTGOING_FIELDS                                                                        \
    pnl_stream stream;                                                                             \
    PyObject *fields; /* NULL, or a dict from lower-cased names to (name, value) */                \
    pnl_http_head head;                                                                            \
    pnl_buffer trailers;                                                                           \
    uint64_t accepted;  /* bytes of body so far */                                                 \
    bool committed;     /* the head can no longer change */                                        \
    bool ended_by_user; /* end() was called */

typedef struct {
    PNL_OUTGOING_FIELDS
} pnl_outgoing;

typedef struct {
    PNL_OUTGOING_FIELDS
    char send_date;
    int status_code;
    pnl_request *request;
    PyObject *status_message;
    PyObject *router; /* NULL, or the Express walk that is handling it */
} pnl_response;

int pnl_node_http_setup(PyObject *module, pnl_state *state);

/* http_request.c */
int pnl_request_setup(PyObject *module, pnl_state *state);
pnl_request *pnl_request_new(pnl_http_connection *connection, const pnl_http_request *head);
pnl_http_span pnl_request_field_lines(const pnl_request *request);
/* Whether the connection is still reading this request's body. */
bool pnl_request_is_arriving(const pnl_request *request);
/* Whether the program is reading the body, or has been. */
bool pnl_request_is_wanted(const pnl_request *request);
/* Its response is over: drops a body that is not wanted. */
int pnl_request_dismiss(pnl_request *request);
int pnl_request_traverse(pnl_request *request, visitproc visit, void *arg);
int pnl_request_clear(pnl_request *request);
PyObject *pnl_request_socket(pnl_request *request, void *unused);
/* The set_timeout method of any message that has a `socket`. */
PyObject *pnl_message_set_timeout(PyObject *message, PNL_ARGUMENTS);
#define PNL_MESSAGE_SET_TIMEOUT                                                                    \
    {"set_timeout", PNL_METHOD(pnl_message_set_timeout), PNL_FASTCALL,                             \
     "set_timeout($self, timeout, callback=None)\n--\n\n"                                          \
     "Emit 'timeout' after that many milliseconds without traffic. Returns self."}

/* http_outgoing.c */
int pnl_outgoing_setup(PyObject *module, pnl_state *state);
int pnl_outgoing_check_uncommitted(pnl_outgoing *message);
/* A body that disagrees with its Content-Length would corrupt the messages after it. */
int pnl_outgoing_check_length(const pnl_outgoing *message, uint64_t total, bool last);
/* Commits the head, and checks that the body may grow to `total` bytes. */
typedef int (*pnl_outgoing_prepare)(pnl_outgoing *message, uint64_t total, bool last);
/* A stream's `admit`. */
int pnl_outgoing_admit(pnl_stream *stream, PyObject *chunk, bool last,
                       pnl_outgoing_prepare prepare);
/* Ends the operation that was waiting for its bytes to go out. */
int pnl_outgoing_flushed(pnl_stream *stream);
int pnl_outgoing_source_failed(pnl_stream *stream, PyObject *error);
/* Each name replaces what was set before, but may itself come more than once. */
int pnl_outgoing_merge(pnl_outgoing *message, PyObject *headers);
int pnl_outgoing_traverse(pnl_outgoing *message, visitproc visit, void *arg);
int pnl_outgoing_clear(pnl_outgoing *message);

static inline pnl_http_span pnl_outgoing_trailers(const pnl_outgoing *message)
{
    const pnl_buffer *lines = &message->trailers;
    return (pnl_http_span){lines->data ? lines->data : "", lines->size};
}

/* http_response.c */
int pnl_response_setup(PyObject *module, pnl_state *state);
pnl_response *pnl_response_new(pnl_request *request);

/* http_fields.c: between field lines and Python. */
/* A dict with lower-cased names, where repeats are joined by Node's rules. */
PyObject *pnl_fields_to_dict(pnl_loop *loop, pnl_http_span lines);
/* The same with a list of values for each name. */
PyObject *pnl_fields_to_distinct(pnl_loop *loop, pnl_http_span lines);
/* A flat list of names and values, as they were sent. */
PyObject *pnl_fields_to_list(pnl_http_span lines);
/* The span of a str in Latin-1, or of bytes. It lives as long as the object does. */
int pnl_text_span(PyObject *text, const char *argument, pnl_http_span *span);

typedef int (*pnl_field_visitor)(void *target, pnl_http_span name, pnl_http_span value);
/* Visits a line for the value, or for each item if it is a list or tuple. Numbers become text. */
int pnl_field_visit(PyObject *name, PyObject *value, pnl_field_visitor visit, void *target);

typedef int (*pnl_pair_visitor)(void *target, PyObject *name, PyObject *value);
/* Visits a mapping, a list of pairs, or a flat list of names and values. */
int pnl_pairs_visit(PyObject *headers, pnl_pair_visitor visit, void *target);

/* http_headers.c: set_header and its relatives, on a dict like pnl_outgoing's `fields`. */
int pnl_headers_set(PyObject **fields, PyObject *name, PyObject *value);
int pnl_headers_append(PyObject **fields, PyObject *name, PyObject *value);
int pnl_headers_remove(PyObject *fields, PyObject *name);
/* The value, or None. */
PyObject *pnl_headers_get(PyObject *fields, PyObject *name);
PyObject *pnl_headers_to_dict(PyObject *fields);
int pnl_headers_write(PyObject *fields, pnl_http_head *head);
/* A pnl_pair_visitor that adds to a pnl_http_head. */
int pnl_headers_write_one(void *head, PyObject *name, PyObject *value);
/* Builds a section of checked fields, after a status line unless `status` is 0. */
int pnl_headers_build(pnl_http_head *head, int status, PyObject *headers);

#endif
