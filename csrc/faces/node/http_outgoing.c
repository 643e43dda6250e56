/* OutgoingMessage: the headers and trailers of a request or a response that is being sent. */
#include "faces/node/http.h"

int pnl_outgoing_check_uncommitted(pnl_outgoing *self)
{
    if (!self->committed)
        return pnl_loop_check(self->stream.loop);
    return pnl_raise(pnl_error_new(PyExc_RuntimeError, "ERR_HTTP_HEADERS_SENT",
                                   "the headers have already been sent"));
}

int pnl_outgoing_check_length(const pnl_outgoing *self, uint64_t total, bool last)
{
    const pnl_http_head *head = &self->head;
    if (!head->has_length || total == head->length || (!last && total < head->length))
        return 0;
    return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_HTTP_CONTENT_LENGTH_MISMATCH",
                                   "Content-Length is %llu, but the body has %llu bytes",
                                   (unsigned long long)head->length, (unsigned long long)total));
}

int pnl_outgoing_admit(pnl_stream *stream, PyObject *chunk, bool last, pnl_outgoing_prepare prepare)
{
    pnl_outgoing *self = (pnl_outgoing *)stream;
    if (stream->destroyed && !stream->writer.finished && !stream->destroyed_by_user)
        return 1;
    if (self->ended_by_user && chunk != NULL)
        return pnl_raise(
            pnl_error_new(PyExc_RuntimeError, "ERR_STREAM_WRITE_AFTER_END", "write after end"));
    if (self->ended_by_user || stream->destroyed)
        return 0;
    uint64_t total = self->accepted + (chunk ? (uint64_t)PyBytes_GET_SIZE(chunk) : 0);
    if (prepare(self, total, last) < 0)
        return -1;
    self->accepted = total;
    self->ended_by_user = last;
    return 0;
}

int pnl_outgoing_flushed(pnl_stream *stream)
{
    if (stream->writer.writing)
        return pnl_writable_written(stream, NULL);
    return stream->writer.finalizing ? pnl_writable_finalized(stream, NULL) : 0;
}

int pnl_outgoing_source_failed(pnl_stream *stream, PyObject *error)
{
    if (error != NULL)
        return pnl_stream_destroy(stream, error);
    pnl_raise(pnl_error_new(PyExc_RuntimeError, "ERR_STREAM_PREMATURE_CLOSE",
                            "the body's source closed before its end"));
    return pnl_stream_end_raised(stream, pnl_stream_destroy);
}

static int remove_pair(void *fields, PyObject *name, PyObject *Py_UNUSED(value))
{
    return pnl_headers_remove(*(PyObject **)fields, name);
}

static int append_pair(void *fields, PyObject *name, PyObject *value)
{
    return pnl_headers_append(fields, name, value);
}

int pnl_outgoing_merge(pnl_outgoing *self, PyObject *headers)
{
    if (pnl_pairs_visit(headers, remove_pair, &self->fields) < 0)
        return -1;
    return pnl_pairs_visit(headers, append_pair, &self->fields);
}

static PyObject *change_header(pnl_outgoing *self, PNL_ARGUMENTS, bool appends)
{
    const pnl_signature signature = {
        appends ? "append_header" : "set_header", 2, {"name", "value"}};
    PyObject *values[2];
    if (pnl_arguments_parse(&signature, args, count, keywords, values) < 0 ||
        pnl_outgoing_check_uncommitted(self) < 0 ||
        (appends ? pnl_headers_append : pnl_headers_set)(&self->fields, values[0], values[1]) < 0)
        return NULL;
    return Py_NewRef(self);
}

static PyObject *outgoing_set_header(pnl_outgoing *self, PNL_ARGUMENTS)
{
    return change_header(self, args, count, keywords, false);
}

static PyObject *outgoing_append_header(pnl_outgoing *self, PNL_ARGUMENTS)
{
    return change_header(self, args, count, keywords, true);
}

static PyObject *outgoing_set_headers(pnl_outgoing *self, PyObject *headers)
{
    return pnl_outgoing_check_uncommitted(self) < 0 || pnl_outgoing_merge(self, headers) < 0
               ? NULL
               : Py_NewRef(self);
}

static PyObject *outgoing_remove_header(pnl_outgoing *self, PyObject *name)
{
    if (pnl_outgoing_check_uncommitted(self) < 0 || pnl_headers_remove(self->fields, name) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *outgoing_get_header(pnl_outgoing *self, PyObject *name)
{
    return pnl_headers_get(self->fields, name);
}

static PyObject *outgoing_has_header(pnl_outgoing *self, PyObject *name)
{
    PyObject *value = pnl_headers_get(self->fields, name);
    bool found = value != Py_None;
    return pnl_discard(value) < 0 ? NULL : PyBool_FromLong(found);
}

static PyObject *outgoing_get_headers(pnl_outgoing *self, PyObject *Py_UNUSED(ignored))
{
    return pnl_headers_to_dict(self->fields);
}

static PyObject *outgoing_get_header_names(pnl_outgoing *self, PyObject *Py_UNUSED(ignored))
{
    return self->fields ? PyDict_Keys(self->fields) : PyList_New(0);
}

static PyObject *outgoing_add_trailers(pnl_outgoing *self, PyObject *headers)
{
    pnl_http_head head = {0};
    if (pnl_loop_check(self->stream.loop) < 0 || pnl_headers_build(&head, 0, headers) < 0)
        return NULL;
    pnl_buffer_free(&self->trailers);
    self->trailers = head.text;
    Py_RETURN_NONE;
}

int pnl_outgoing_traverse(pnl_outgoing *self, visitproc visit, void *arg)
{
    Py_VISIT(self->fields);
    return pnl_stream_traverse(&self->stream, visit, arg);
}

int pnl_outgoing_clear(pnl_outgoing *self)
{
    Py_CLEAR(self->fields);
    pnl_http_head_clear(&self->head);
    pnl_buffer_free(&self->trailers);
    return pnl_stream_clear(&self->stream);
}

static PyMethodDef methods[] = {
    {"set_header", PNL_METHOD(outgoing_set_header), PNL_FASTCALL,
     "set_header($self, name, value)\n--\n\nSet a header; a list gives a line each. Returns self."},
    {"append_header", PNL_METHOD(outgoing_append_header), PNL_FASTCALL,
     "append_header($self, name, value)\n--\n\nAdd a line to a header. Returns self."},
    {"set_headers", PNL_METHOD(outgoing_set_headers), METH_O,
     "set_headers($self, headers, /)\n--\n\nSet each header of a mapping. Returns self."},
    {"remove_header", PNL_METHOD(outgoing_remove_header), METH_O,
     "remove_header($self, name, /)\n--\n\nUndo set_header()."},
    {"get_header", PNL_METHOD(outgoing_get_header), METH_O,
     "get_header($self, name, /)\n--\n\nWhat set_header() set, or None."},
    {"has_header", PNL_METHOD(outgoing_has_header), METH_O,
     "has_header($self, name, /)\n--\n\nWhether set_header() has set it."},
    {"get_headers", PNL_METHOD(outgoing_get_headers), METH_NOARGS,
     "get_headers($self, /)\n--\n\nA dict of what set_header() set, by lower-cased name."},
    {"get_header_names", PNL_METHOD(outgoing_get_header_names), METH_NOARGS,
     "get_header_names($self, /)\n--\n\nA list of the names that set_header() set."},
    {"add_trailers", PNL_METHOD(outgoing_add_trailers), METH_O,
     "add_trailers($self, headers, /)\n--\n\nSet the fields that follow a chunked body."},
    {0},
};

static PyMemberDef members[] = {
    {"headers_sent", T_BOOL, offsetof(pnl_outgoing, committed), READONLY,
     "Whether it is too late to change the head."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "What a ClientRequest and a ServerResponse share: headers and trailers."},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, pnl_outgoing_traverse},
    {Py_tp_clear, pnl_outgoing_clear},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop.http.OutgoingMessage",
    .basicsize = sizeof(pnl_outgoing),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_outgoing_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Writable, &state->types.Outgoing);
}
