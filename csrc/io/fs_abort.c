/* Cancelling a job when an AbortSignal aborts. */
#include "base/import.h"
#include "io/fs.h"

static PyObject *cancel(PyObject *link, PyObject *Py_UNUSED(reason))
{
    PNL_LOCK_OBJECT(link);
    pnl_job *job = PyCapsule_GetContext(link);
    if (job != NULL)
        job->cancelled = true;
    Py_RETURN_NONE;
}

static PyMethodDef cancel_definition = {"cancel", cancel, METH_O, NULL};

int pnl_fs_abort_listen(pnl_fs_job *job, PyObject *signal)
{
    job->abort_link = PyCapsule_New(job, NULL, NULL);
    if (job->abort_link == NULL || PyCapsule_SetContext(job->abort_link, job) < 0)
        return -1;
    job->abort_end = pnl_call_python("pynodeloop.fs._policy", "listen_for_abort", "ON", signal,
                                     PyCFunction_New(&cancel_definition, job->abort_link));
    job->job.finished = job->job.cancelled;
    return job->abort_end ? 0 : -1;
}

int pnl_fs_abort_check(pnl_fs_job *job)
{
    if (job->abort_link == NULL)
        return 0;
    {
        PNL_LOCK_OBJECT(job->abort_link);
        PyCapsule_SetContext(job->abort_link, NULL);
    }
    Py_CLEAR(job->abort_link);
    int status = job->abort_end ? pnl_discard(PyObject_CallNoArgs(job->abort_end)) : 0;
    Py_CLEAR(job->abort_end);
    return status;
}
