/* Writing a request. */
#include "io/http_client.h"
#include "io/http_framing.h"

int pnl_http_client_send_head(pnl_http_client *self, const pnl_http_head *head, bool states_length)
{
    pnl_buffer *staged = &self->wire->staged;
    if (head->wants_close)
        self->terms.idle_limit = 0;
    self->head_sent = true;
    self->chunked = !head->has_length;
    pnl_http_span persistence =
        self->terms.idle_limit > 0 ? PNL_HTTP_LITERAL("keep-alive") : PNL_HTTP_LITERAL("close");
    if (pnl_buffer_append(staged, head->text.data, head->text.size) < 0 ||
        (!head->has_connection &&
         pnl_http_field_write(staged, PNL_HTTP_LITERAL("Connection"), persistence) < 0))
        return -1;
    int64_t length = head->has_length && states_length ? (int64_t)head->length : -1;
    return pnl_http_stage_framing(self->wire, length, self->chunked);
}

int pnl_http_client_send_body(pnl_http_client *self, PyObject *const *chunks, Py_ssize_t count)
{
    size_t size = pnl_http_content_size(chunks, count);
    if (pnl_http_burst_is_over(&self->burst, size))
        pnl_http_client_rest(self);
    return pnl_http_stage_content(self->wire, chunks, count, size, self->chunked);
}

int pnl_http_client_send_end(pnl_http_client *self, pnl_http_span trailers)
{
    if (self->chunked && pnl_http_stage_last_chunk(self->wire, trailers) < 0)
        return -1;
    self->body_sent = true;
    /* The exchange is over, but only a phase of the loop may tell the face. */
    if (self->phase == PNL_CLIENT_SENDING)
        pnl_http_client_rest(self);
    return pnl_wire_flush(self->wire);
}

int pnl_http_client_send_whole(pnl_http_client *self, PyObject *request)
{
    self->head_sent = self->body_sent = true;
    return pnl_wire_send(self->wire, &request, 1, NULL);
}

static int flush(pnl_loop *Py_UNUSED(loop), PyObject *target, PyObject *Py_UNUSED(argument))
{
    pnl_http_client *self = (pnl_http_client *)target;
    self->flush_queued = false;
    return pnl_wire_flush(self->wire);
}

int pnl_http_client_flush_soon(pnl_http_client *self)
{
    if (self->flush_queued || self->wire->staged.size == 0)
        return 0;
    self->flush_queued = true;
    return pnl_tick(self->wire->handle.loop, flush, self, NULL);
}
