/* The end of res.send(): a whole body, with its type, length and ETag. */
#include "faces/node/express.h"
#include "io/crypto.h"
#include "proto/http_fields.h"

enum { NO_ETAG, WEAK_ETAG, STRONG_ETAG };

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
    if (!hashed)
        return PyErr_Format(PyExc_RuntimeError, "OpenSSL could not hash the body for its ETag");
    EVP_EncodeBlock(encoded, hash, 20);
    char tag[64];
    snprintf(tag, sizeof(tag), "%s\"%zx-%.27s\"", kind == WEAK_ETAG ? "W/" : "", size, encoded);
    return PyUnicode_FromString(tag);
}

/* Takes the reference to `value`, which may be NULL with an exception set. */
static int set_field(pnl_response *response, const char *name, PyObject *value)
{
    PyObject *text = value ? PyUnicode_FromString(name) : NULL;
    int status = text ? pnl_headers_set(&response->fields, text, value) : -1;
    Py_XDECREF(text);
    Py_XDECREF(value);
    return status;
}

static bool has_field(const pnl_response *response, const char *lower_name)
{
    return response->fields != NULL && PyDict_GetItemString(response->fields, lower_name) != NULL;
}

static int describe_body(pnl_state *state, pnl_response *response, PyObject *body, PyObject *type,
                         int etag)
{
    bool needs_etag = etag != NO_ETAG && !has_field(response, "etag");
    if (type != Py_None && !has_field(response, "content-type") &&
        set_field(response, "Content-Type", Py_NewRef(type)) < 0)
        return -1;
    if (!has_field(response, "transfer-encoding") &&
        set_field(response, "Content-Length", PyLong_FromSsize_t(PyBytes_GET_SIZE(body))) < 0)
        return -1;
    return needs_etag ? set_field(response, "ETag", make_etag(state, body, etag)) : 0;
}

/* Most requests set no condition, and need no dict of their headers. */
static bool may_be_conditional(const pnl_request *request)
{
    pnl_http_span lines = {PyBytes_AS_STRING(request->head) + request->fields_start,
                           (size_t)PyBytes_GET_SIZE(request->head) - request->fields_start};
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
