#include "io/fs_records.h"

typedef struct {
    PyObject_HEAD
    mode_t type;
} typed;

/* Its fields become Python objects only when they are read. */
typedef struct {
    typed head;
    uv_stat_t stat;
} stats;

typedef struct {
    typed head;
    PyObject *name, *parent_path;
} dirent;

/* clang-format off */
#define TYPES(X)                                                                                   \
    X(file, S_IFREG) X(directory, S_IFDIR) X(symbolic_link, S_IFLNK) X(fifo, S_IFIFO)              \
    X(socket, S_IFSOCK) X(character_device, S_IFCHR) X(block_device, S_IFBLK)

#define DEFINE_TEST(name, bits)                                                                    \
    static PyObject *is_##name(PyObject *self, PyObject *Py_UNUSED(ignored))                       \
    {                                                                                              \
        return PyBool_FromLong(((typed *)self)->type == bits);                                     \
    }
#define DECLARE_TEST(name, bits)                                                                   \
    {"is_" #name, is_##name, METH_NOARGS,                                                          \
     "is_" #name "($self, /)\n--\n\nWhether it is of this type."},

TYPES(DEFINE_TEST)
static PyMethodDef type_tests[] = {TYPES(DECLARE_TEST) {0}};

#define NUMBER(name, doc) {#name, T_ULONGLONG, offsetof(stats, stat.st_##name), READONLY, doc}
#define PLACE(field) (void *)offsetof(stats, stat.field)
#define TIME(name, field, doc)                                                                     \
    {#name, get_datetime, NULL, doc ", as a datetime in UTC.", PLACE(field)},                      \
    {#name "_ms", get_milliseconds, NULL, doc ", in milliseconds since 1970.", PLACE(field)},      \
    {#name "_ns", get_nanoseconds, NULL, doc ", in nanoseconds since 1970.", PLACE(field)}
/* clang-format on */

PyObject *pnl_stats_new(pnl_state *state, const uv_stat_t *stat)
{
    stats *self = PyObject_New(stats, state->types.Stats);
    if (self != NULL) {
        self->head.type = stat->st_mode & S_IFMT;
        self->stat = *stat;
    }
    return (PyObject *)self;
}

static const uv_timespec_t *time_at(PyObject *self, void *offset)
{
    return (const uv_timespec_t *)((char *)self + (size_t)offset);
}

static PyObject *get_milliseconds(PyObject *self, void *offset)
{
    const uv_timespec_t *time = time_at(self, offset);
    return PyFloat_FromDouble((double)time->tv_sec * 1e3 + (double)time->tv_nsec / 1e6);
}

/* By way of Python's integers, since 64 bits of nanoseconds end in 2262. */
static PyObject *get_nanoseconds(PyObject *self, void *offset)
{
    const uv_timespec_t *time = time_at(self, offset);
    PyObject *total = PyLong_FromLong(time->tv_sec);
    if (total != NULL)
        Py_SETREF(total, PyObject_CallMethod(total, "__mul__", "l", 1000000000L));
    if (total != NULL)
        Py_SETREF(total, PyObject_CallMethod(total, "__add__", "l", time->tv_nsec));
    return total;
}

static PyObject *get_datetime(PyObject *self, void *offset)
{
    const uv_timespec_t *time = time_at(self, offset);
    PyObject *module = PyImport_ImportModule("datetime");
    PyObject *type = module ? PyObject_GetAttrString(module, "datetime") : NULL;
    PyObject *zone = type ? PyObject_GetAttrString(module, "UTC") : NULL;
    double seconds = (double)time->tv_sec + (double)time->tv_nsec / 1e9;
    PyObject *result =
        zone ? PyObject_CallMethod(type, "fromtimestamp", "dO", seconds, zone) : NULL;
    Py_XDECREF(zone);
    Py_XDECREF(type);
    Py_XDECREF(module);
    return result;
}

static PyObject *stats_repr(stats *self)
{
    char text[128];
    snprintf(text, sizeof(text), "<Stats mode=0o%o size=%llu ino=%llu mtime=%ld>",
             (unsigned)self->stat.st_mode, (unsigned long long)self->stat.st_size,
             (unsigned long long)self->stat.st_ino, self->stat.st_mtim.tv_sec);
    return PyUnicode_FromString(text);
}

static PyMemberDef stats_numbers[] = {
    NUMBER(dev, "The device that holds it."),
    NUMBER(ino, "Its inode's number."),
    NUMBER(mode, "Its type and permissions, as the S_ constants' bits."),
    NUMBER(nlink, "How many hard links it has."),
    NUMBER(uid, "Its owner."),
    NUMBER(gid, "Its group."),
    NUMBER(rdev, "The device that it stands for, if it is one."),
    NUMBER(size, "Its length in bytes."),
    NUMBER(blksize, "The best size for a read or a write."),
    NUMBER(blocks, "How many blocks of 512 bytes it takes up."),
    {0},
};

static PyGetSetDef stats_times[] = {
    TIME(atime, st_atim, "When it was last read"),
    TIME(mtime, st_mtim, "When its contents last changed"),
    TIME(ctime, st_ctim, "When its contents or attributes last changed"),
    TIME(birthtime, st_birthtim, "When it was made"),
    {0},
};

static PyType_Slot stats_slots[] = {
    {Py_tp_doc, "What stat() knows of a file."},
    {Py_tp_dealloc, pnl_object_free},
    {Py_tp_repr, stats_repr},
    {Py_tp_methods, type_tests},
    {Py_tp_members, stats_numbers},
    {Py_tp_getset, stats_times},
    {0},
};

static PyType_Spec stats_spec = {
    .name = "pynodeloop.fs.Stats",
    .basicsize = sizeof(stats),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = stats_slots,
};

PyObject *pnl_dirent_new(pnl_state *state, mode_t type, PyObject *name, PyObject *parent_path)
{
    dirent *self = PyObject_New(dirent, state->types.Dirent);
    if (self != NULL) {
        self->head.type = type;
        self->name = Py_NewRef(name);
        self->parent_path = Py_NewRef(parent_path);
    }
    return (PyObject *)self;
}

static void dirent_dealloc(dirent *self)
{
    Py_DECREF(self->name);
    Py_DECREF(self->parent_path);
    pnl_object_free(self);
}

static PyObject *dirent_repr(dirent *self)
{
    return PyUnicode_FromFormat("<Dirent %R in %R>", self->name, self->parent_path);
}

static PyMemberDef dirent_members[] = {
    {"name", T_OBJECT, offsetof(dirent, name), READONLY, "Its name in its directory."},
    {"parent_path", T_OBJECT, offsetof(dirent, parent_path), READONLY, "Its directory's path."},
    {0},
};

static PyType_Slot dirent_slots[] = {
    {Py_tp_doc, "An entry of a directory, with its type."},
    {Py_tp_dealloc, dirent_dealloc},
    {Py_tp_repr, dirent_repr},
    {Py_tp_methods, type_tests},
    {Py_tp_members, dirent_members},
    {0},
};

static PyType_Spec dirent_spec = {
    .name = "pynodeloop.fs.Dirent",
    .basicsize = sizeof(dirent),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = dirent_slots,
};

static PyStructSequence_Field read_fields[] = {{"bytes_read", "How many bytes came; 0 at the end."},
                                               {"buffer", "What they were read into."},
                                               {0}};
static PyStructSequence_Field write_fields[] = {
    {"bytes_written", "How many bytes were taken."}, {"buffer", "What was given."}, {0}};
static PyStructSequence_Desc read_result = {"pynodeloop.fs.ReadResult", "What read() gives.",
                                            read_fields, 2};
static PyStructSequence_Desc write_result = {"pynodeloop.fs.WriteResult", "What write() gives.",
                                             write_fields, 2};

int pnl_fs_records_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &stats_spec, NULL, &state->types.Stats) < 0 ||
        pnl_type_add(module, &dirent_spec, NULL, &state->types.Dirent) < 0 ||
        pnl_record_type_add(module, &read_result, &state->types.ReadResult) < 0)
        return -1;
    return pnl_record_type_add(module, &write_result, &state->types.WriteResult);
}
