"""The numbers that `fs` takes and gives: for `access`, `open`, `copy_file` and a file's mode."""

from os import (
    F_OK,
    O_APPEND,
    O_CREAT,
    O_DIRECTORY,
    O_DSYNC,
    O_EXCL,
    O_NOCTTY,
    O_NOFOLLOW,
    O_NONBLOCK,
    O_RDONLY,
    O_RDWR,
    O_SYNC,
    O_TRUNC,
    O_WRONLY,
    R_OK,
    W_OK,
    X_OK,
)
from stat import (
    S_IFBLK,
    S_IFCHR,
    S_IFDIR,
    S_IFIFO,
    S_IFLNK,
    S_IFREG,
    S_IFSOCK,
    S_IRGRP,
    S_IROTH,
    S_IRUSR,
    S_IRWXG,
    S_IRWXO,
    S_IRWXU,
    S_IWGRP,
    S_IWOTH,
    S_IWUSR,
    S_IXGRP,
    S_IXOTH,
    S_IXUSR,
)

# fmt: off
__all__ = [
    "COPYFILE_EXCL", "COPYFILE_FICLONE", "COPYFILE_FICLONE_FORCE", "F_OK", "O_APPEND", "O_CREAT",
    "O_DIRECTORY", "O_DSYNC", "O_EXCL", "O_NOCTTY", "O_NOFOLLOW", "O_NONBLOCK", "O_RDONLY",
    "O_RDWR", "O_SYNC", "O_TRUNC", "O_WRONLY", "R_OK", "S_IFBLK", "S_IFCHR", "S_IFDIR", "S_IFIFO",
    "S_IFLNK", "S_IFMT", "S_IFREG", "S_IFSOCK", "S_IRGRP", "S_IROTH", "S_IRUSR", "S_IRWXG",
    "S_IRWXO", "S_IRWXU", "S_IWGRP", "S_IWOTH", "S_IWUSR", "S_IXGRP", "S_IXOTH", "S_IXUSR", "W_OK",
    "X_OK",
]
# fmt: on

S_IFMT = 0o170000

COPYFILE_EXCL = 1
COPYFILE_FICLONE = 2
COPYFILE_FICLONE_FORCE = 4
