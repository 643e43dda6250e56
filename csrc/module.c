/* The extension module: its state, and the list of its parts. */
#include "base/platform.h"
#include "core/emitter.h"
#include "core/guest.h"
#include "core/handle.h"
#include "core/immediate.h"
#include "core/pool.h"
#include "core/task.h"
#include "core/timeout.h"
#include "faces/asgi/asgi.h"
#include "faces/asyncio/loop.h"
#include "faces/node/crypto_hash.h"
#include "faces/node/express.h"
#include "faces/node/fs_module.h"
#include "faces/node/http.h"
#include "faces/node/http_client.h"
#include "faces/node/json.h"
#include "faces/node/readline.h"
#include "faces/node/socket.h"
#include "faces/node/stdio.h"
#include "faces/node/stream.h"
#include "faces/node/url.h"
#include "faces/node/websocket.h"
#include "faces/node/zlib_work.h"
#include "io/balance.h"
#include "io/channel.h"
#include "io/crypto.h"
#include "io/dial.h"
#include "io/dns.h"
#include "io/line.h"
#include "io/load.h"
#include "io/process.h"

#define REFERENCE_COUNT (offsetof(pnl_state, thread_key) / sizeof(PyObject *))
#define AS_TEXT(name) #name,

static const char *const names[] = {PNL_NAMES(AS_TEXT)};
static const char *const hook_names[] = {PNL_HOOKS(AS_TEXT)};

/* A type's part comes after that of its base. */
static int (*const parts[])(PyObject *, pnl_state *) = {
    pnl_thread_setup,
    pnl_loop_setup,
    pnl_invoke_setup,
    pnl_callback_setup,
    pnl_handle_setup,
    pnl_timeout_setup,
    pnl_immediate_setup,
    pnl_promise_setup,
    pnl_task_setup,
    pnl_aio_setup,
    pnl_guest_setup,
    pnl_emitter_setup,
    pnl_threadpool_setup,
    pnl_trace_setup,
    pnl_crypto_setup,
    pnl_stream_setup,
    pnl_fs_setup,
    pnl_crypto_hash_setup,
    pnl_zlib_setup,
    pnl_readline_setup,
    pnl_stdio_setup,
    pnl_wire_setup,
    pnl_service_setup,
    pnl_listener_setup,
    pnl_socket_setup,
    pnl_http_connection_setup,
    pnl_node_http_setup,
    pnl_url_setup,
    pnl_json_setup,
    pnl_express_setup,
    pnl_asgi_setup,
    pnl_node_http_client_setup,
    pnl_secure_context_setup,
    pnl_tls_socket_setup,
    pnl_dial_setup,
    pnl_load_setup,
    pnl_process_setup,
    pnl_channel_setup,
    pnl_channel_blocking_setup,
    pnl_line_setup,
    pnl_balance_setup,
    pnl_deadline_setup,
    pnl_dns_setup,
    pnl_websocket_setup,
    pnl_iteration_setup,
};

static int module_exec(PyObject *module)
{
    /* The pool and the watchdog are the process's. An embedder's interpreters ignore the slot. */
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        PyErr_SetString(PyExc_ImportError, "pynodeloop works only in the main interpreter");
        return -1;
    }
    pnl_state *state = pnl_state_of(module);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(names); i++) {
        if ((((PyObject **)&state->names)[i] = PyUnicode_InternFromString(names[i])) == NULL)
            return -1;
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(hook_names); i++)
        ((PyObject **)&state->hooks)[i] = Py_NewRef(Py_None);
    if ((state->context_keyword = PyTuple_Pack(1, state->names.context)) == NULL ||
        (state->error_scope = PyContextVar_New("pynodeloop.error_scope", NULL)) == NULL ||
        PyModule_AddObjectRef(module, "ON_LINUX", PNL_LINUX ? Py_True : Py_False) < 0 ||
        PyModule_AddObjectRef(module, "error_scope", state->error_scope) < 0)
        return -1;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(parts); i++) {
        if (parts[i](module, state) < 0)
            return -1;
    }
    for (size_t i = 0; i < REFERENCE_COUNT; i++) {
        if (((PyObject **)state)[i] != NULL)
            pnl_make_immortal(((PyObject **)state)[i]);
    }
    return pnl_guard_functions(PyModule_GetDict(module));
}

/* Other threads use the hooks without a lock, so where there is no GIL none is ever freed. */
static void install_hook(PyObject **slot, PyObject *hook)
{
    if (!PNL_HAS_GIL)
        Py_INCREF(hook);
    if (PyType_Check(hook))
        pnl_make_immortal(hook);
    Py_SETREF(*slot, Py_NewRef(hook));
}

static PyObject *install_hooks(PyObject *module, PyObject *args, PyObject *hooks)
{
    PyObject **slots = (PyObject **)&pnl_state_of(module)->hooks;
    Py_ssize_t found = 0;
    for (size_t i = 0; hooks != NULL && i < Py_ARRAY_LENGTH(hook_names); i++) {
        PyObject *hook = PyDict_GetItemString(hooks, hook_names[i]);
        if (hook != NULL) {
            install_hook(&slots[i], hook);
            found++;
        }
    }
    if (PyTuple_GET_SIZE(args) > 0 || hooks == NULL || found != PyDict_GET_SIZE(hooks)) {
        PyErr_SetString(PyExc_TypeError, "install_hooks() takes the hooks' names as keywords");
        return NULL;
    }
    Py_RETURN_NONE;
}

static int module_traverse(PyObject *module, visitproc visit, void *arg)
{
    PyObject **references = (PyObject **)pnl_state_of(module);
    for (size_t i = 0; i < REFERENCE_COUNT; i++)
        Py_VISIT(references[i]);
    return 0;
}

/* There is no m_clear: the types break the cycle, and the state stays whole until this runs. */
static void module_free(void *module)
{
    pnl_state *state = pnl_state_of(module);
    for (size_t i = 0; i < REFERENCE_COUNT; i++)
        Py_CLEAR(((PyObject **)state)[i]);
    PyThread_tss_delete(&state->thread_key);
}

static PyMethodDef functions[] = {
    {"install_hooks", PNL_METHOD(install_hooks), METH_VARARGS | METH_KEYWORDS,
     "install_hooks(**hooks)\n--\n\nHand over the Python objects that the C code calls."},
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, module_exec},
                                   PNL_SLOT_ONE_INTERPRETER PNL_SLOT_NO_GIL{0}};

PyModuleDef pnl_module_definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "pynodeloop._native",
    .m_doc = "The engine of pynodeloop. Programs use the public modules instead.",
    .m_size = sizeof(pnl_state),
    .m_methods = functions,
    .m_slots = slots,
    .m_traverse = module_traverse,
    .m_free = module_free,
};

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModuleDef_Init(&pnl_module_definition);
}
