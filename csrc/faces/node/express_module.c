/* The functions that pynodeloop.express calls. */
#include "faces/node/express.h"

static PyObject *path_of(PyObject *Py_UNUSED(module), PyObject *url)
{
    return pnl_url_path(url);
}

static PyObject *response_of(PyObject *module, PyObject *args)
{
    pnl_request *request;
    if (!PyArg_ParseTuple(args, "O!", pnl_state_of(module)->types.Request, &request))
        return NULL;
    pnl_response *response =
        request->connection ? (pnl_response *)request->connection->exchange : NULL;
    return Py_NewRef(response && response->request == request ? (PyObject *)response : Py_None);
}

static PyObject *next_of(PyObject *module, PyObject *args)
{
    pnl_response *response;
    if (!PyArg_ParseTuple(args, "O!", pnl_state_of(module)->types.Response, &response))
        return NULL;
    return Py_NewRef(response->router ? response->router : Py_None);
}

static PyMethodDef functions[] = {
    {"express_path", path_of, METH_O, "The path of a request target."},
    {"express_response", response_of, METH_VARARGS, "A request's response, until that is over."},
    {"express_next", next_of, METH_VARARGS, "The `next` of the router that has a response."},
    {"express_send", pnl_express_send, METH_VARARGS,
     "express_send(res, body, default_type, etag, /)\n--\n\nEnd a response with a whole body."},
    {"express_open", pnl_express_open, METH_VARARGS,
     "express_open(root, path, callback, /)\n--\n\n"
     "Open a regular file within root, for (its bytes or a File, size, mtime in milliseconds)."},
    {0},
};

int pnl_express_setup(PyObject *module, pnl_state *state)
{
    if (pnl_route_table_setup(module, state) < 0 || pnl_walk_setup(module, state) < 0 ||
        pnl_express_send_setup(state) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
