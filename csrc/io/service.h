/* The native half of a listening server: it takes what its listeners accept, and keeps count of the
   connections until the last has closed. The Python half is `server`. */
#ifndef PNL_SERVICE_H
#define PNL_SERVICE_H

#include "io/balance.h"
#include "io/wire.h"

struct pnl_service {
    PyObject_HEAD
    pnl_loop *loop;
    PyObject *server, *context;
    PyObject *route_contexts; /* tracing's, or NULL */
    PyObject *tls;            /* NULL, None, or the settings for each connection */
    pnl_action accept;        /* (loop, the service, the wire) */
    pnl_link wires;
    pnl_link resting; /* listeners that are leaving their connections to another worker */
    pnl_seat *seat;   /* NULL, or where a worker counts its connections */
    Py_ssize_t count;
    Py_ssize_t limit; /* connections past this many are closed at once; 0 for no limit */
    /* Milliseconds; 0 until a shutdown. From then on a connection is told to close with its next
       response, and is closed unasked only after it has been idle for this long. */
    unsigned grace;
    unsigned send_timeout; /* milliseconds in which a peer takes none of its backlog; 0 for never */
    bool draining;
};

int pnl_service_setup(PyObject *module, pnl_state *state);
int pnl_listener_setup(PyObject *module, pnl_state *state);

/* For the tp_new of a subtype, whose one argument is the server. */
void *pnl_service_new(PyTypeObject *type, PyObject *args, pnl_action accept);

/* Takes the descriptor of a new connection. For a phase of the loop to call. */
void pnl_service_admit(pnl_service *service, int descriptor, const pnl_ip_address *peer,
                       PyObject *origin);
void pnl_service_release(pnl_wire *wire);

/* Has the listeners that are resting look again. */
void pnl_listeners_rouse(pnl_service *service);

/* Service.listen(socket). */
PyObject *pnl_listener_open(pnl_service *service, PyObject *socket);

#endif
