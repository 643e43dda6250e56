#include "io/dns.h"

#include "base/import.h"
#include "core/job.h"

#include <netdb.h>

typedef struct {
    pnl_job job;
    char name[NI_MAXHOST], service[NI_MAXSERV];
    struct addrinfo hints, *found;
    int status, system_error;
    bool wants_all;
} query;

static bool find_addresses(pnl_job *job)
{
    query *self = (query *)job;
    self->status = getaddrinfo(self->name, NULL, &self->hints, &self->found);
    self->system_error = errno;
    return false;
}

static bool find_names(pnl_job *job)
{
    query *self = (query *)job;
    char host[NI_MAXHOST];
    self->status = getaddrinfo(self->name, self->service, &self->hints, &self->found);
    if (self->status == 0)
        self->status = getnameinfo(self->found->ai_addr, self->found->ai_addrlen, host,
                                   sizeof(host), self->service, sizeof(self->service), NI_NAMEREQD);
    self->system_error = errno;
    if (self->status == 0)
        memcpy(self->name, host, sizeof(host));
    return false;
}

static PyObject *fail(const query *self, const char *call)
{
    pnl_raise(self->status == EAI_SYSTEM
                  ? pnl_os_error_new(self->system_error, call, NULL, NULL)
                  : pnl_call_python("pynodeloop.dns", "_failure", "isss", self->status,
                                    gai_strerror(self->status), call, self->name));
    return NULL;
}

static PyObject *describe(pnl_state *state, const struct addrinfo *entry)
{
    char text[NI_MAXHOST];
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text, sizeof(text), NULL, 0,
                    NI_NUMERICHOST)) {
        pnl_raise_errno(EAFNOSUPPORT, "getaddrinfo");
        return NULL;
    }
    return PyObject_CallFunction((PyObject *)state->types.LookupAddress, "((si))", text,
                                 entry->ai_family == AF_INET ? 4 : 6);
}

static PyObject *addresses_result(pnl_job *job)
{
    query *self = (query *)job;
    if (self->status != 0)
        return fail(self, "getaddrinfo");
    if (!self->wants_all)
        return describe(job->loop->state, self->found);
    PyObject *list = PyList_New(0);
    for (struct addrinfo *entry = self->found; list && entry; entry = entry->ai_next) {
        PyObject *address = describe(job->loop->state, entry);
        if (address == NULL || PyList_Append(list, address) < 0)
            Py_CLEAR(list);
        Py_XDECREF(address);
    }
    return list;
}

static PyObject *names_result(pnl_job *job)
{
    query *self = (query *)job;
    if (self->status != 0)
        return fail(self, "getnameinfo");
    return PyObject_CallFunction((PyObject *)job->loop->state->types.LookupService, "((ss))",
                                 self->name, self->service);
}

static void release(pnl_job *job)
{
    if (((query *)job)->found != NULL)
        freeaddrinfo(((query *)job)->found);
}

static const pnl_job_kind lookup_kind = {
    .name = "lookup",
    .lane = PNL_LANE_DNS,
    .at_exit = PNL_EXIT_ABANDON,
    .step = find_addresses,
    .result = addresses_result,
    .release = release,
};

static const pnl_job_kind service_kind = {
    .name = "lookup_service",
    .lane = PNL_LANE_DNS,
    .at_exit = PNL_EXIT_ABANDON,
    .step = find_names,
    .result = names_result,
    .release = release,
};

static query *query_new(PyObject *module, const pnl_job_kind *kind, const char *name)
{
    size_t size = strlen(name) + 1;
    if (size > NI_MAXHOST) {
        pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_INVALID_ARG_VALUE", "hostname is too long"));
        return NULL;
    }
    pnl_loop *loop = pnl_loop_current(pnl_state_of(module));
    query *self = loop ? pnl_job_new(loop, kind, sizeof(*self)) : NULL;
    if (self != NULL) {
        memcpy(self->name, name, size);
        self->hints.ai_socktype = SOCK_STREAM;
    }
    return self;
}

static PyObject *dns_lookup(PyObject *module, PyObject *args)
{
    const char *name;
    int family, flags, wants_all;
    PyObject *callback;
    if (!PyArg_ParseTuple(args, "siipO", &name, &family, &flags, &wants_all, &callback))
        return NULL;
    query *self = query_new(module, &lookup_kind, name);
    if (self == NULL)
        return NULL;
    self->hints.ai_family = family == 4 ? AF_INET : family == 6 ? AF_INET6 : AF_UNSPEC;
    self->hints.ai_flags = flags;
    self->wants_all = wants_all;
    return pnl_job_start(&self->job, callback, true);
}

static PyObject *dns_lookup_service(PyObject *module, PyObject *args)
{
    const char *address;
    int port;
    PyObject *callback;
    if (!PyArg_ParseTuple(args, "siO", &address, &port, &callback))
        return NULL;
    query *self = query_new(module, &service_kind, address);
    if (self == NULL)
        return NULL;
    snprintf(self->service, sizeof(self->service), "%d", port);
    self->hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
    return pnl_job_start(&self->job, callback, true);
}

static PyMethodDef functions[] = {
    {"dns_lookup", dns_lookup, METH_VARARGS, NULL},
    {"dns_lookup_service", dns_lookup_service, METH_VARARGS, NULL},
    {0},
};

static PyStructSequence_Field address_fields[] = {
    {"address", "The IP address."}, {"family", "4 or 6."}, {0}};
static PyStructSequence_Field service_fields[] = {
    {"hostname", "The address's name."}, {"service", "The port's name, or else its number."}, {0}};

static PyStructSequence_Desc address_description = {"pynodeloop.dns.LookupAddress",
                                                    "What lookup() finds.", address_fields, 2};
static PyStructSequence_Desc service_description = {
    "pynodeloop.dns.LookupService", "What lookup_service() finds.", service_fields, 2};

int pnl_dns_setup(PyObject *module, pnl_state *state)
{
    if (pnl_record_type_add(module, &address_description, &state->types.LookupAddress) < 0 ||
        pnl_record_type_add(module, &service_description, &state->types.LookupService) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
