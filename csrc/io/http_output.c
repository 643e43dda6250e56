/* Writing a response. Small parts are staged on the wire, so that a head and its body, or the
   answers to pipelined requests, share one system call. */
#include "io/http_connection.h"
#include "io/http_framing.h"

static int stage(pnl_http_connection *self, pnl_http_span text)
{
    /* Every status line begins with the "H" that a probe may have sent. */
    size_t skip = self->sent_ahead && !self->head_sent;
    self->sent_ahead = false;
    return pnl_buffer_append(&self->wire->staged, text.data + skip, text.size - skip);
}

#define STAGE(self, literal) PNL_BUFFER_APPEND_LITERAL(&(self)->wire->staged, literal)

static int stage_date(pnl_http_connection *self)
{
    pnl_http_service *service = self->service;
    time_t now = time(NULL);
    if (now != service->date_second && !pnl_http_date_format(service->date, now))
        return 0; /* RFC 9110 6.6.1: no Date without a usable clock */
    service->date_second = now;
    return pnl_http_field_write(&self->wire->staged, PNL_HTTP_LITERAL("Date"),
                                (pnl_http_span){service->date, PNL_HTTP_DATE_SIZE});
}

static int stage_persistence(pnl_http_connection *self, const pnl_http_head *head)
{
    unsigned seconds = self->service->keep_alive_timeout / 1000;
    if (!self->keep_alive)
        return head->has_connection && head->wants_close ? 0 : STAGE(self, "Connection: close\r\n");
    if (STAGE(self, "Connection: keep-alive\r\n") < 0)
        return -1;
    if (head->has_keep_alive || seconds == 0)
        return 0;
    if (STAGE(self, "Keep-Alive: timeout=") < 0)
        return -1;
    return pnl_http_stage_number(self->wire, pnl_http_decimal_format, seconds);
}

/* RFC 9112 6.1 and 6.3. Returns the Content-Length to send, or -1 for none. */
static int64_t choose_framing(pnl_http_connection *self, const pnl_http_head *head, int64_t length)
{
    bool has_body = pnl_http_status_has_body(head->status);
    bool is_empty = head->status == 205; /* RFC 9110 15.3.6 */
    if (is_empty)
        length = 0;
    else if (head->has_length)
        length = head->status == 304 || has_body ? (int64_t)head->length : -1;
    else if (!has_body || (head->wants_chunks && self->is_1_1) || (self->is_head && length == 0))
        length = -1;
    self->bodiless = !has_body || is_empty || self->is_head;
    self->chunked = !self->bodiless && length < 0 && self->is_1_1;
    self->close_delimited = !self->bodiless && length < 0 && !self->is_1_1;
    /* Until the response is released, no way of closing may pass for the end of its body. */
    if (self->close_delimited)
        pnl_wire_set_resetting(self->wire, true);
    /* A client that was never told to continue may or may not send its body. */
    if (self->close_delimited || head->wants_close || head->status < 200 || self->owes_continue ||
        self->service->service.draining || self->service->service.grace > 0)
        self->keep_alive = false;
    return length;
}

int pnl_http_start_head(const pnl_http_service *service, pnl_http_head *head, int status)
{
    PyObject *fields = service->default_fields;
    head->has_date = service->omits_date;
    int result = pnl_http_head_start(head, status, PNL_HTTP_LITERAL(""));
    if (result < 0 || fields == NULL)
        return result;
    return pnl_buffer_append(&head->text, PyBytes_AS_STRING(fields),
                             (size_t)PyBytes_GET_SIZE(fields));
}

int pnl_http_send_head(pnl_http_connection *self, const pnl_http_head *head, int64_t length)
{
    length = choose_framing(self, head, length);
    self->span.status = (uint16_t)head->status;
    int status = stage(self, (pnl_http_span){head->text.data, head->text.size});
    self->head_sent = true;
    if (status < 0 || (!head->has_date && stage_date(self) < 0) ||
        stage_persistence(self, head) < 0)
        return -1;
    return pnl_http_stage_framing(self->wire, length, self->chunked);
}

int pnl_http_send_interim(pnl_http_connection *self, pnl_http_span text)
{
    /* RFC 9110 15.2: never to HTTP/1.0. */
    if (self->head_sent || !self->is_1_1)
        return 0;
    return stage(self, text) < 0 ? -1 : pnl_wire_send(self->wire, NULL, 0, "\r\n");
}

int pnl_http_send_continue(pnl_http_connection *self)
{
    self->owes_continue = false;
    return pnl_http_send_interim(self, PNL_HTTP_LITERAL("HTTP/1.1 100 Continue\r\n"));
}

static int flush(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_http_connection *self = (pnl_http_connection *)target;
    self->flush_queued = false;
    return self->body_sent ? 0 : pnl_wire_flush(self->wire);
}

/* As in Node, the writes of one callback go out together when it returns. */
static int flush_soon(pnl_http_connection *self)
{
    if (self->flush_queued || self->wire->staged.size == 0)
        return 0;
    self->flush_queued = true;
    return pnl_tick(self->service->service.loop, flush, self, NULL);
}

int pnl_http_send_body(pnl_http_connection *self, PyObject *const *chunks, Py_ssize_t count,
                       bool more)
{
    size_t size = pnl_http_content_size(chunks, count);
    if (more && pnl_http_burst_is_over(&self->burst, size))
        pnl_http_rest(self);
    if (!self->bodiless &&
        pnl_http_stage_content(self->wire, chunks, count, size, self->chunked) < 0)
        return -1;
    return more ? flush_soon(self) : 0;
}

int pnl_http_send_end(pnl_http_connection *self, pnl_http_span trailers)
{
    if (self->chunked && pnl_http_stage_last_chunk(self->wire, trailers) < 0)
        return -1;
    self->body_sent = true;
    self->sent_ahead = false;
    bool shares_write = self->pumping && self->has_more_input && self->keep_alive &&
                        self->wire->staged.size <= PNL_HTTP_STAGE_LIMIT;
    return shares_write ? 0 : pnl_wire_flush(self->wire);
}

int pnl_http_send_status(pnl_http_connection *self, int status)
{
    pnl_http_head head = {0};
    pnl_http_span reason = pnl_http_status_reason(status);
    int result = -1;
    if (pnl_http_start_head(self->service, &head, status) == 0 &&
        pnl_http_head_add(&head, PNL_HTTP_LITERAL("Content-Type"),
                          PNL_HTTP_LITERAL("text/plain")) == 0 &&
        pnl_http_send_head(self, &head, (int64_t)reason.size + 1) == 0 &&
        (self->bodiless || (stage(self, reason) == 0 && STAGE(self, "\n") == 0)))
        result = pnl_http_send_end(self, PNL_HTTP_LITERAL(""));
    pnl_http_head_clear(&head);
    return result;
}

int pnl_http_probe(pnl_http_connection *self)
{
    /* A chunk's size may have leading zeros. Other bodies have no byte that we can foresee. */
    if (self->probed || self->body_sent || (self->head_sent && !self->chunked))
        return 0;
    self->probed = self->sent_ahead = true;
    return pnl_wire_send(self->wire, NULL, 0, self->head_sent ? "0" : "H");
}
