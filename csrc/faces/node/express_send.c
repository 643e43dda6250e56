/* The end of res.send(): a whole body, with its type, length and ETag. */
#include "faces/node/express.h"
#include "io/crypto.h"
#include "proto/http_fields.h"

enum { NO_ETAG, WEAK_ETAG, STRONG_ETAG };
enum { TYPE, LENGTH, ETAG, CODING }; /* the order of state->body_fields */

int pnl_express_send_setup(pnl_state *state)
{
    state->body_fields =
        Py_BuildValue("(ssssssss)", "Content-Type", "content-type", "Content-Length",
                      "content-length", "ETag", "etag", "Transfer-Encoding", "transfer-encoding");
    /* Without a GIL that makes them immortal, so that no two threads write to their counts. */
    for (Py_ssize_t i = 0; state->body_fields && i < PyTuple_GET_SIZE(state->body_fields); i++)
        PyUnicode_InternInPlace(&PyTuple_GET_ITEM(state->body_fields, i));
    return state->body_fields ? 0 : -1;
}

/* The size in hexadecimal and the SHA-1 in unpadded base64, so that tags agree with Express's. */
static PyObject *make_etag(pnl_state *state, PyObject *body, int kind)
{
    unsigned char hash[EVP_MAX_MD_SIZE], encoded[2 * EVP_MAX_MD_SIZE];
    size_t size = (size_t)PyBytes_GET_SIZE(body);
    EVP_MD *sha1 = pnl_crypto_find_digest(state, state->names.sha1, "etag", false);
    if (sha1 == NULL)
        return NULL;
    int hashed = EVP_Digest(PyBytes_AS_STRING(body), size, hash, NULL, sha1, NULL);
    EVP_MD_free(sha1);
    if (!hashed) {
        pnl_crypto_check(pnl_crypto_outcome_of(PNL_CRYPTO_FAILED));
        return NULL;
    }
    EVP_EncodeBlock(encoded, hash, 20);
    char tag[64] = "W/\"", *start = kind == WEAK_ETAG ? tag : tag + 2, *end = tag + 3;
    end += pnl_http_hex_format(end, size);
    *end++ = '-';
    end = (char *)memcpy(end, encoded, 27) + 27;
    *end++ = '"';
    return PyUnicode_DecodeLatin1(start, end - start, NULL);
}

static PyObject *spelling(const pnl_response *response, int field, bool lower)
{
    return PyTuple_GET_ITEM(response->stream.emitter.state->body_fields, 2 * field + lower);
}

static bool has_field(const pnl_response *response, int field)
{
    return PyDict_GetItem(response->fields, spelling(response, field, true)) != NULL;
}

/* Takes the reference to `value`, which may be NULL with an exception set. It is checked when the
   head is committed. */
static int set_field(pnl_response *response, int field, PyObject *value)
{
    PyObject *entry = value ? PyTuple_Pack(2, spelling(response, field, false), value) : NULL;
    int status =
        entry ? PyDict_SetItem(response->fields, spelling(response, field, true), entry) : -1;
    Py_XDECREF(entry);
    Py_XDECREF(value);
    return status;
}

static int describe_body(pnl_state *state, pnl_response *response, PyObject *body, PyObject *type,
                         int etag)
{
    if (response->fields == NULL) {
        PyObject *empty = PyDict_New();
        if (empty == NULL)
            return -1;
        Py_XSETREF(response->fields, empty);
    }
    bool needs_etag = etag != NO_ETAG && !has_field(response, ETAG);
    if (type != Py_None && !has_field(response, TYPE) &&
        set_field(response, TYPE, Py_NewRef(type)) < 0)
        return -1;
    if (!has_field(response, CODING) &&
        set_field(response, LENGTH, PyLong_FromSsize_t(PyBytes_GET_SIZE(body))) < 0)
        return -1;
    return needs_etag ? set_field(response, ETAG, make_etag(state, body, etag)) : 0;
}

/* Most requests set no condition, and need no dict of their headers. */
static bool may_be_conditional(const pnl_request *request)
{
    pnl_http_span lines = pnl_request_field_lines(request);
    if (request->method_index != PNL_HTTP_GET && request->method_index != PNL_HTTP_HEAD)
        return false;
    for (pnl_http_field field; request->headers == NULL && pnl_http_field_next(&lines, &field);) {
        if (field.name.size > 3 && PyOS_strnicmp(field.name.data, "if-", 3) == 0)
            return true;
    }
    return request->headers != NULL;
}

PyObject *pnl_express_send(PyObject *module, PyObject *args)
{
    pnl_state *state = pnl_state_of(module);
    pnl_response *response;
    PyObject *body, *type;
    int etag;
    if (!PyArg_ParseTuple(args, "O!SOi", state->types.Response, &response, &body, &type, &etag) ||
        pnl_outgoing_check_uncommitted((pnl_outgoing *)response) < 0 ||
        describe_body(state, response, body, type, etag) < 0)
        return NULL;
    /* By name, since middleware may have put its own end() on the response. */
    bool is_plain =
        pnl_http_status_has_body(response->status_code) && !may_be_conditional(response->request);
    PyObject *method = is_plain ? state->names.end : state->names._end_unless_fresh;
    return pnl_discard(PyObject_CallMethodOneArg((PyObject *)response, method, body)) < 0
               ? NULL
               : Py_NewRef(response);
}
