/* The module's state: its types, interned names, and the hooks that the Python layer installs.
   Destructors never read it, since at exit it may be freed before the last objects are. */
#ifndef PNL_STATE_H
#define PNL_STATE_H

#include "base/guard.h"

/* clang-format off */
#define PNL_TYPES(X)                                                                               \
    X(AsyncioLoop) X(AsyncioHandle) X(AsyncioTimerHandle) X(StreamPaths) X(DatagramPaths)          \
    X(AsgiService) X(AsgiExchange) X(AsgiCall) X(AsgiChannel)                                      \
    X(Loop) X(Handle) X(Timeout) X(Immediate) X(Emitter) X(Once) X(Hash) X(Promise) X(Resolvers)   \
    X(Monitor) X(Recorder)                                                                         \
    X(Waiter) X(Combination) X(Member) X(Settled) X(Deferred) X(TaskEnd) X(Stream) X(Readable)     \
    X(Writable) X(Duplex) X(Transform) X(PassThrough) X(Pipe) X(IteratorStream) X(Zlib)            \
    X(LineReader) X(LineIterator) X(Address) X(Wire) X(Service) X(Listener) X(Socket)              \
    X(HttpConnection) X(HttpService) X(NodeHttpService) X(Request) X(Response) X(File) X(Stats)    \
    X(Dirent) X(ReadResult) X(WriteResult) X(Watch) X(ReadStream) X(WriteStream) X(Input)          \
    X(Output) X(StdioWatch) X(SecureContext) X(TLSSocket) X(LookupAddress) X(LookupService)        \
    X(Load) X(LoadLane)                                                                            \
    X(Outgoing) X(HttpClient) X(ClientRequest) X(ClientResponse) X(Process) X(Channel)             \
    X(Line)                                                                                        \
    X(RouteTable) X(Next) X(Downstream) X(Framer) X(IterationWatch) X(IterationStep)               \
    X(ChunkIterator) X(LineStep)

#define PNL_NAMES(X)                                                                               \
    X(_await_downstream) X(_handler_returned) X(_prepare_params) X(wake)                           \
    X(buffer_updated) X(data_received) X(datagram_received) X(get_buffer)                          \
    X(is_closed) X(_must_cancel)                                                                   \
    X(GET) X(Host) X(POST) X(__qualname__) X(_abandon) X(_accept) X(_answer_for)                   \
    X(_asyncio_future_blocking) X(set_result) X(_construct) X(_destroy) X(_end_unless_fresh)       \
    X(_final) X(_flush) X(_handler_failed) X(_fake_wait) X(_has_asyncio_work) X(_input_kept) X(_on_message)      \
    X(_run_handle) X(_read) X(fileno)  X(_start_task_early) X(_transform) X(_write) X(_writev)     \
    X(aborted) X(add_done_callback) X(app) X(append) X(base64) X(base64url) X(base_url) X(buffer)  \
    X(call_soon) X(cancel) X(checkContinue) X(checkExpectation) X(clientError) X(close)            \
    X(configure) X(connect) X(connection) X(context) X(data) X(decode) X(destroy_soon) X(done)     \
    X(drain) X(eager_start) X(end) X(error) X(finish) X(flush) X(fulfilled) X(hex) X(line)         \
    X(loop) X(method) X(name) X(newListener) X(open) X(original_url) X(params) X(pause) X(pipe)    \
    X(sendto)  X(prefinish) X(readable) X(ready) X(rejected) X(release) X(removeListener)          \
    X(request) X(response) X(result) X(resume) X(secure) X(secured) X(session) X(sha1) X(socket)   \
    X(then) X(throw) X(timeout) X(unpipe) X(upgrade) X(url) X(utf8) X(write)

/* None until installed. pynodeloop/_hooks.py says what each is. */
#define PNL_HOOKS(X)                                                                               \
    X(join_host) X(running_loop) X(set_running_loop)                                               \
    X(AggregateError) X(CancelledError) X(ExpressRequest) X(ExpressResponse) X(FileHandle)         \
    X(PromiseRejection) X(Task) X(as_coroutine) X(base_create_task) X(current_task) X(enter_task)  \
    X(find_caller) X(find_hash_converter) X(leave_task) X(new_default_loop) X(on_uncaught)         \
    X(on_unhandled) X(retire_loop) X(warn_of_listeners) X(Future)
/* clang-format on */

#define PNL_TYPE_FIELD(name) PyTypeObject *name;
#define PNL_OBJECT_FIELD(name) PyObject *name;

typedef struct {
    struct {
        PNL_TYPES(PNL_TYPE_FIELD)
    } types;
    struct {
        PNL_NAMES(PNL_OBJECT_FIELD)
    } names;
    struct {
        PNL_HOOKS(PNL_OBJECT_FIELD)
    } hooks;
    PyObject *context_keyword; /* ("context",) */
    PyObject *error_scope;     /* a ContextVar: who answers for an error that nothing caught */
    PyObject *cell;            /* a ContextVar: the number of the notebook's cell */
    PyObject *digests;         /* a dict: OpenSSL's digests in capsules, by name */
    PyObject *route;           /* a ContextVar: the request being served, while tracing */
    PyObject *body_fields;     /* a tuple: the names of the fields that res.send() sets */
    Py_tss_t thread_key;       /* comes last: all before it are owned references */
} pnl_state;

extern PyModuleDef pnl_module_definition;

static inline pnl_state *pnl_state_of(PyObject *module)
{
    return PyModule_GetState(module);
}

/* For one of our types or a subclass of one. NULL with an exception set. */
static inline pnl_state *pnl_state_of_type(PyTypeObject *type)
{
    PyObject *module = PyType_GetModuleByDef(type, &pnl_module_definition);
    return module ? pnl_state_of(module) : NULL;
}

/* Whether `value` equals `name`, one of the interned names. */
static inline bool pnl_is_name(PyObject *value, PyObject *name)
{
    return value == name || (PyUnicode_Check(value) && !PyUnicode_CHECK_INTERNED(value) &&
                             PyUnicode_Compare(value, name) == 0);
}

#define PNL_TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)
/* A type that only C code makes. */
#define PNL_INTERNAL_TYPE_FLAGS (PNL_TYPE_FLAGS | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* Makes the type, adds it to the module and stores it in `slot`. `bases` may be NULL. */
int pnl_type_add(PyObject *module, PyType_Spec *spec, void *bases, PyTypeObject **slot);
/* The same for a named tuple. */
int pnl_record_type_add(PyObject *module, PyStructSequence_Desc *fields, PyTypeObject **slot);

/* The last step of every destructor. */
static inline void pnl_object_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    type->tp_free(object);
    Py_DECREF(type);
}

/* The destructor of a collected type whose tp_clear drops all that it owns. */
void pnl_object_dealloc(PyObject *object);

#endif
