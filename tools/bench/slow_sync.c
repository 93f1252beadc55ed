/* For LD_PRELOAD: each sync takes SYNC_DELAY_US longer. A write to an O_DSYNC descriptor is one. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static void delay(void) {
    const char *text = getenv("SYNC_DELAY_US");
    long micros = text ? atol(text) : 0;
    struct timespec left = {micros / 1000000, micros % 1000000 * 1000};
    while (micros && nanosleep(&left, &left) && errno == EINTR) {
    }
}

static int is_synced(int fd) {
    int flags = fcntl(fd, F_GETFL);
    return flags != -1 && flags & O_DSYNC;
}

#define WRAP(type, name, syncs, parameters, arguments) \
    type name parameters {                             \
        static type(*real) parameters;                 \
        if (!real) real = dlsym(RTLD_NEXT, #name);     \
        if (syncs) delay();                            \
        return real arguments;                         \
    }

WRAP(int, fsync, 1, (int fd), (fd))
WRAP(int, fdatasync, 1, (int fd), (fd))
WRAP(int, msync, flags & MS_SYNC, (void *start, size_t n, int flags), (start, n, flags))
WRAP(ssize_t, write, is_synced(fd), (int fd, const void *data, size_t n), (fd, data, n))
WRAP(ssize_t, writev, is_synced(fd), (int fd, const struct iovec *data, int n), (fd, data, n))
WRAP(ssize_t, pwrite, is_synced(fd), (int fd, const void *data, size_t n, off_t at),
     (fd, data, n, at))
WRAP(ssize_t, pwrite64, is_synced(fd), (int fd, const void *data, size_t n, off64_t at),
     (fd, data, n, at))
WRAP(ssize_t, pwritev, is_synced(fd), (int fd, const struct iovec *data, int n, off_t at),
     (fd, data, n, at))
WRAP(ssize_t, pwritev64, is_synced(fd), (int fd, const struct iovec *data, int n, off64_t at),
     (fd, data, n, at))
