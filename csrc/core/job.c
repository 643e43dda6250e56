#include "core/job.h"

#include "core/handle.h"
#include "core/pool.h"

void *pnl_job_new(pnl_loop *loop, const pnl_job_kind *kind, size_t size)
{
    pnl_job *job = PyMem_Calloc(1, size);
    if (job == NULL)
        return PyErr_NoMemory();
    job->kind = kind;
    job->loop = (pnl_loop *)Py_NewRef(loop);
    return job;
}

void pnl_job_free(pnl_job *job)
{
    if (job->kind->release != NULL)
        job->kind->release(job);
    pnl_completion_clear(&job->completion);
    Py_XDECREF(job->loop);
    PyMem_Free(job);
}

static void leave_loop(pnl_job *job)
{
    pnl_link_remove(&job->in_loop);
    job->loop->alive--;
}

int pnl_job_submit(pnl_job *job)
{
    pnl_loop *loop = job->loop;
    int status = pnl_loop_check(loop);
    if (status == 0 && job->finished)
        pnl_defer(&loop->polled, &job->back, pnl_job_return);
    else if (status == 0 && (status = pnl_pool_queue(job)) < 0)
        pnl_raise_errno(-status, "pthread_create");
    if (status < 0) {
        pnl_job_free(job);
        return -1;
    }
    pnl_list_append(&loop->jobs, &job->in_loop);
    loop->alive++;
    return 0;
}

PyObject *pnl_job_start(pnl_job *job, PyObject *callback, bool has_value)
{
    PyObject *result = pnl_completion_init(&job->completion, job->loop, callback, has_value);
    if (result == NULL)
        pnl_job_free(job);
    else if (pnl_job_submit(job) < 0)
        Py_CLEAR(result);
    return result;
}

void pnl_job_return(pnl_deferred *back)
{
    pnl_job *job = PNL_CONTAINER(back, pnl_job, back);
    int status = 0;
    if (PNL_MEASURING)
        pnl_trace_job(job);
    /* Once it is queued again the job is the pool's, and none of it may be read here. */
    if (!job->finished && (status = pnl_pool_queue(job)) == 0)
        return;
    leave_loop(job);
    if (status < 0)
        pnl_raise_errno(-status, "pthread_create");
    pnl_completion_finish(&job->completion, job->loop, status < 0 ? NULL : job->kind->result(job));
    pnl_job_free(job);
}

void pnl_jobs_abandon(pnl_loop *loop)
{
    while (!pnl_list_empty(&loop->jobs)) {
        pnl_job *job = PNL_CONTAINER(loop->jobs.next, pnl_job, in_loop);
        pnl_completion completion = job->completion;
        job->completion = (pnl_completion){0};
        leave_loop(job);
        pnl_pool_abandon(job);
        pnl_completion_clear(&completion);
        Py_DECREF(loop);
    }
    for (pnl_job *job; (job = pnl_pool_take_orphan()) != NULL;)
        pnl_job_free(job);
}

int pnl_jobs_list(pnl_loop *loop, PyObject *holders)
{
    PNL_LIST_EACH (link, &loop->jobs) {
        pnl_job *job = PNL_CONTAINER(link, pnl_job, in_loop);
        if (pnl_holders_add(holders, job->kind->name, job->completion.target, true) < 0)
            return -1;
    }
    return 0;
}
