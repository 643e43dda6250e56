#include "io/fs_file.h"

pnl_file *pnl_file_new(pnl_loop *loop, PyTypeObject *type, int fd, PyObject *path)
{
    type = type ? type : loop->state->types.File;
    pnl_file *file = pnl_alloc_untracked(type);
    if (file != NULL) {
        file->loop = (pnl_loop *)Py_NewRef(loop);
        file->path = Py_XNewRef(path);
        file->fd = fd;
        PyObject_GC_Track(file);
    }
    return file;
}

int pnl_file_lend(pnl_file *file, pnl_fs_job *job)
{
    if (file->fd < 0)
        return pnl_raise(pnl_os_error_new(EBADF, job->job.kind->name, file->path, NULL));
    if (pnl_loop_check(file->loop) < 0)
        return -1;
    file->borrowers++;
    job->file = (pnl_file *)Py_NewRef(file);
    job->fd = file->fd;
    return 0;
}

void pnl_file_take_back(pnl_fs_job *job)
{
    pnl_file *file = job->file;
    job->file = NULL;
    PNL_GUARD(file); /* any thread may free the jobs of a closed loop */
    if (--file->borrowers == 0 && file->closing != NULL) {
        pnl_fs_job *closing = file->closing;
        file->closing = NULL;
        /* Where the loop has closed meanwhile, freeing the job closes the descriptor. */
        PyObject *raised = PyErr_GetRaisedException();
        pnl_fs_submit(closing);
        PyErr_SetRaisedException(raised);
    }
    Py_DECREF(file);
}

void pnl_file_close(pnl_fs_job *job)
{
    job->file->fd = -1;
    job->file->closing = job;
    job->owns_fd = true;
    pnl_file_take_back(job);
}

static int file_traverse(pnl_file *file, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(file));
    Py_VISIT(file->loop);
    Py_VISIT(file->path);
    return 0;
}

static void file_dealloc(pnl_file *file)
{
    PyObject_GC_UnTrack(file);
    if (file->owns_fd && file->fd >= 0)
        close(file->fd);
    Py_XDECREF(file->path);
    Py_XDECREF(file->loop);
    pnl_object_free(file);
}

static PyMemberDef members[] = {
    {"fd", T_INT, offsetof(pnl_file, fd), READONLY, "The descriptor, or -1 once it is closed."},
    {"path", T_OBJECT, offsetof(pnl_file, path), READONLY, "The path that was opened."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, file_dealloc},
    {Py_tp_traverse, file_traverse},
    {Py_tp_members, members},
    PNL_COVERED_BY(pnl_file, loop),
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.File",
    .basicsize = sizeof(pnl_file),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_file_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.File);
}
