/* The floors of the kernel's work: `calls FUNCTION PLAN`. It times itself, as timing.py does. */

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NAMES 1000

static size_t size; /* of the file "data" */

static void require(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

static int open_file(const char *path, int flags)
{
    int file = open(path, flags, 0666);
    require(file >= 0, path);
    return file;
}

static char *load(void)
{
    int file = open_file("data", O_RDONLY);
    char *data = malloc(size);
    require(data != NULL && read(file, data, size) == (ssize_t)size && close(file) == 0, "read");
    return data;
}

static void read_file(void)
{
    free(load());
}

static void write_file(void)
{
    static char *data;
    if (data == NULL)
        data = load();
    int file = open_file("copy", O_WRONLY | O_CREAT | O_TRUNC);
    require(write(file, data, size) == (ssize_t)size && close(file) == 0, "write");
}

static void copy_file(void)
{
    int source = open_file("data", O_RDONLY), target = open_file("output", O_WRONLY | O_CREAT);
    require(copy_file_range(source, NULL, target, NULL, size, 0) == (ssize_t)size &&
                close(source) == 0 && close(target) == 0 && unlink("output") == 0,
            "copy");
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static void list(void)
{
    static bool is_made;
    require(is_made || mkdir("listed", 0777) == 0, "mkdir");
    for (int i = 0; !is_made && i < NAMES; i++) {
        char path[64];
        snprintf(path, sizeof(path), "listed/file-%d.txt", i);
        close(open_file(path, O_WRONLY | O_CREAT));
    }
    is_made = true;
    struct dirent **entries;
    int count = scandir("listed", &entries, NULL, by_name);
    require(count == NAMES + 2, "scandir");
    while (count > 0)
        free(entries[--count]);
    free(entries);
}

/* It waits as a loop must, which has other things to hear too. */
static bool receive(int end, char *message, size_t length)
{
    return poll(&(struct pollfd){end, POLLIN, 0}, 1, -1) == 1 &&
           read(end, message, length) == (ssize_t)length;
}

/* To a child and back. The child ends when its parent's end closes. */
static void round_trip(void)
{
    static int ends[2];
    char message[48] = {0};
    if (ends[0] == 0) {
        require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");
        pid_t child = fork();
        require(child >= 0 && close(ends[child > 0]) == 0, "fork");
        while (child == 0) {
            if (!receive(ends[1], message, sizeof(message)) ||
                write(ends[1], message, sizeof(message)) < 0)
                _exit(EXIT_SUCCESS);
        }
    }
    require(write(ends[0], message, sizeof(message)) > 0 &&
                receive(ends[0], message, sizeof(message)),
            "round trip");
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double planned(const char *plan, const char *key)
{
    const char *place = strstr(plan, key);
    require(place != NULL, key);
    return strtod(place + strlen(key), NULL);
}

static void repeat(void (*function)(void), double batch, double seconds, bool reports)
{
    double wall = seconds_on(CLOCK_MONOTONIC), cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    double count = 0;
    do {
        for (int i = 0; i < batch; i++)
            function();
        count += batch;
    } while (seconds_on(CLOCK_MONOTONIC) - wall < seconds);
    if (reports) {
        dprintf(STDOUT_FILENO, "{\"wall\": %g, \"cpu\": %g}\n",
                (seconds_on(CLOCK_MONOTONIC) - wall) / count,
                (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu) / count);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*function)(void);
    } functions[] = {{"read_file", read_file}, {"write_file", write_file}, {"copy_file", copy_file},
                     {"readdir", list},        {"round_trip", round_trip}, {0}};
    struct stat data;
    require(argc == 3 && stat("data", &data) == 0, "usage: calls FUNCTION PLAN, beside data");
    size = (size_t)data.st_size;
    size_t i = 0;
    while (functions[i].name != NULL && strcmp(functions[i].name, argv[1]) != 0)
        i++;
    require(functions[i].name != NULL, argv[1]);

    double batch = planned(argv[2], "\"batch\":");
    repeat(functions[i].function, batch, planned(argv[2], "\"warm_up\":"), false);
    char turn;
    do
        repeat(functions[i].function, batch, planned(argv[2], "\"duration\":"), true);
    while (read(STDIN_FILENO, &turn, 1) == 1);
    return EXIT_SUCCESS;
}
