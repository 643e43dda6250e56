/* The functions of pynodeloop.fs, each made from a row of one table. */
#include "faces/node/fs_module.h"

#include "faces/node/fs_call.h"
#include "faces/node/fs_stream.h"
#include "io/fs_records.h"
#include "io/fs_watch.h"

/* clang-format off */
#define P(name, converter) {#name, pnl_fs_take_##converter}

/* A row is: name, operation, required arguments, signature, description, parameters. */
#define FUNCTIONS(X)                                                                               \
    X(read_file, read_file, 1, "path, encoding=None, flag='r', signal=None",                       \
      "Read a whole file: as bytes, or as text with an encoding.",                                 \
      P(path, path_or_fd), P(encoding, encoding), P(flag, read_flags), P(signal, signal))          \
    X(write_file, write_file, 2,                                                                   \
      "path, data, encoding='utf8', mode=0o666, flag='w', flush=False, signal=None",               \
      "Replace a file's contents, creating it if needed.",                                         \
      P(path, path_or_fd), P(data, data), P(encoding, encoding), P(mode, file_mode),               \
      P(flag, write_flags), P(flush, flush), P(signal, signal))                                    \
    X(append_file, write_file, 2,                                                                  \
      "path, data, encoding='utf8', mode=0o666, flag='a', flush=False, signal=None",               \
      "Add to the end of a file, creating it if needed.",                                          \
      P(path, path_or_fd), P(data, data), P(encoding, encoding), P(mode, file_mode),               \
      P(flag, append_flags), P(flush, flush), P(signal, signal))                                   \
    X(copy_file, copy_file, 2, "src, dest, mode=0",                                                \
      "Copy a file and its permissions. The mode holds COPYFILE_ constants.",                      \
      P(src, path), P(dest, destination), P(mode, mode_bits))                                      \
    X(open, open, 1, "path, flags='r', mode=0o666",                                                \
      "Open a file: a promise gives a FileHandle, and a callback is passed a descriptor.",         \
      P(path, path), P(flags, read_flags), P(mode, file_mode))                                     \
    X(close, close, 1, "fd", "Close a descriptor.", P(fd, fd))                                     \
    X(read, read, 1, "fd, buffer=None, offset=0, length=None, position=None",                      \
      "Read into a buffer, or into new bytes. Gives bytes_read and the buffer.",                   \
      P(fd, fd), P(buffer, read_buffer), P(offset, offset), P(length, length),                     \
      P(position, position))                                                                       \
    X(write, write, 2, "fd, buffer, offset=None, length=None, position=None, encoding='utf8'",     \
      "Write a buffer or a str. Gives bytes_written and the buffer.",                              \
      P(fd, fd), P(buffer, write_buffer), P(offset, offset), P(length, length),                    \
      P(position, position), P(encoding, encoding))                                                \
    X(stat, stat, 1, "path", "Get the Stats of a file, following links.", P(path, path))           \
    X(lstat, lstat, 1, "path", "Get the Stats of a file or of a link itself.", P(path, path))      \
    X(fstat, fstat, 1, "fd", "Get the Stats of an open file.", P(fd, fd))                          \
    X(readdir, readdir, 1, "path, with_file_types=False, recursive=False",                         \
      "List a directory in sorted order, as names or Dirents. Links are not followed.",            \
      P(path, path), P(with_file_types, with_types), P(recursive, recursive))                      \
    X(mkdir, mkdir, 1, "path, mode=0o777, recursive=False",                                        \
      "Make a directory. If recursive, make its parents too, and give the first one made.",        \
      P(path, path), P(mode, directory_mode), P(recursive, recursive))                             \
    X(mkdtemp, mkdtemp, 1, "prefix",                                                               \
      "Make a private directory named prefix and six random characters.", P(prefix, path))         \
    X(rm, rm, 1, "path, recursive=False, force=False",                                             \
      "Remove a file or a tree, never following links. With force it need not exist.",             \
      P(path, path), P(recursive, recursive), P(force, force))                                     \
    X(rmdir, rmdir, 1, "path", "Remove an empty directory.", P(path, path))                        \
    X(unlink, unlink, 1, "path", "Remove a file or a link.", P(path, path))                        \
    X(rename, rename, 2, "old_path, new_path", "Rename a file, replacing any of the new name.",    \
      P(old_path, path), P(new_path, destination))                                                 \
    X(link, link, 2, "existing_path, new_path", "Make a hard link.",                               \
      P(existing_path, path), P(new_path, destination))                                            \
    X(symlink, symlink, 2, "target, path", "Make path a symbolic link to target.",                 \
      P(target, path), P(path, destination))                                                       \
    X(readlink, readlink, 1, "path", "Get the target of a symbolic link.", P(path, path))          \
    X(realpath, realpath, 1, "path", "Get the absolute path with all links resolved.",             \
      P(path, path))                                                                               \
    X(access, access, 1, "path, mode=0",                                                           \
      "Fail unless the file exists and allows R_OK, W_OK or X_OK.",                                \
      P(path, path), P(mode, mode_bits))                                                           \
    X(chmod, chmod, 2, "path, mode", "Set a file's permissions.", P(path, path), P(mode, mode))    \
    X(fchmod, fchmod, 2, "fd, mode", "Set an open file's permissions.", P(fd, fd), P(mode, mode))  \
    X(chown, chown, 3, "path, uid, gid", "Set a file's owner and group; -1 keeps either.",         \
      P(path, path), P(uid, uid), P(gid, gid))                                                     \
    X(fchown, fchown, 3, "fd, uid, gid", "As chown(), for an open file.",                          \
      P(fd, fd), P(uid, uid), P(gid, gid))                                                         \
    X(lchown, lchown, 3, "path, uid, gid", "As chown(), for a link itself.",                       \
      P(path, path), P(uid, uid), P(gid, gid))                                                     \
    X(utimes, utimes, 3, "path, atime, mtime", "Set a file's times, as datetimes or seconds.",     \
      P(path, path), P(atime, atime), P(mtime, mtime))                                             \
    X(futimes, futimes, 3, "fd, atime, mtime", "As utimes(), for an open file.",                   \
      P(fd, fd), P(atime, atime), P(mtime, mtime))                                                 \
    X(lutimes, lutimes, 3, "path, atime, mtime", "As utimes(), for a link itself.",                \
      P(path, path), P(atime, atime), P(mtime, mtime))                                             \
    X(truncate, truncate, 1, "path, length=0", "Cut or extend a file to a length.",                \
      P(path, path), P(length, length))                                                            \
    X(ftruncate, ftruncate, 1, "fd, length=0", "As truncate(), for an open file.",                 \
      P(fd, fd), P(length, length))                                                                \
    X(fsync, fsync, 1, "fd", "Wait until a file is on its disk.", P(fd, fd))                       \
    X(fdatasync, fdatasync, 1, "fd", "As fsync(), without times and such.", P(fd, fd))

#define DEFINE(name, operation, required, signature, description, ...)                             \
    static PyObject *call_##name(PyObject *module, PNL_ARGUMENTS)                                  \
    {                                                                                              \
        static const pnl_fs_function row = {#name, &pnl_fs_##operation, required, {__VA_ARGS__}};  \
        return pnl_fs_call(&row, module, args, count, keywords);                                   \
    }

#define DECLARE(name, operation, required, signature, description, ...)                            \
    {#name, PNL_METHOD(call_##name), PNL_FASTCALL,                                                 \
     #name "(" signature ", callback=None)\n--\n\n" description},

FUNCTIONS(DEFINE)
static PyMethodDef functions[] = {FUNCTIONS(DECLARE)};
/* clang-format on */

/* They go into a dict of their own, since names such as `open` would be unclear in the module. */
static int add_functions(PyObject *module)
{
    PyObject *home = PyUnicode_FromString("pynodeloop.fs");
    PyObject *table = home ? PyDict_New() : NULL;
    int status = table ? PyModule_AddObjectRef(module, "fs_functions", table) : -1;
    for (size_t i = 0; status == 0 && i < Py_ARRAY_LENGTH(functions); i++) {
        PyObject *made = PyCFunction_NewEx(&functions[i], module, home);
        status = made ? PyDict_SetItemString(table, functions[i].ml_name, made) : -1;
        Py_XDECREF(made);
    }
    if (status == 0)
        status = pnl_guard_functions(table);
    Py_XDECREF(table);
    Py_XDECREF(home);
    return status;
}

int pnl_fs_setup(PyObject *module, pnl_state *state)
{
    if (pnl_file_setup(module, state) < 0 || pnl_fs_records_setup(module, state) < 0 ||
        pnl_fs_watch_setup(module, state) < 0 || pnl_read_stream_setup(module, state) < 0 ||
        pnl_write_stream_setup(module, state) < 0)
        return -1;
    return add_functions(module);
}
