// Preloaded into the server. It writes down every change to the files under $SHIM_HOME/disk, in
// $SHIM_HOME/trace, from which model.rs works out what a power cut at any point would leave.
//
// A fault is on while the file of its name exists in $SHIM_HOME, and hits the paths that contain
// that file's text, where $ is a path's end: full, fail-syncs, fail-one-sync (which removes
// itself) and ignore-syncs.
//
// The disk has the size in bytes that $SHIM_HOME/capacity gives, unless that is 0.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4096, SYNC_MICROSECONDS = 1000, TEXT_BYTES = 256 };

// Held over a change and its record, so that the trace has the order of the changes.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char disk[PATH_MAX];
static int home = -1, trace = -1;

__attribute__((constructor)) static void start(void) {
    snprintf(disk, sizeof disk, "%s/disk", getenv("SHIM_HOME"));
    home = syscall(SYS_openat, AT_FDCWD, getenv("SHIM_HOME"), O_RDONLY | O_CLOEXEC);
    trace = syscall(SYS_openat, home, "trace", O_WRONLY | O_APPEND | O_CLOEXEC);
    if (trace < 0) abort();
}

// The path within the disk, or NULL if it is elsewhere.
static const char *on_disk(const char *path) {
    return trace >= 0 && strncmp(path, disk, strlen(disk)) == 0 ? path + strlen(disk) : NULL;
}

static const char *file_on_disk(int fd, char path[PATH_MAX]) {
    struct stat status;
    char link[32];
    if (fstat(fd, &status) != 0 || status.st_nlink == 0) return NULL;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return NULL;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return on_disk(path);
}

static bool read_setting(const char *setting, char text[TEXT_BYTES]) {
    int fd = syscall(SYS_openat, home, setting, O_RDONLY);
    if (fd < 0) return false;
    bool was_read = read(fd, text, TEXT_BYTES - 1) >= 0;
    close(fd);
    return was_read;
}

static bool is_hit(const char *fault, const char *name) {
    char text[TEXT_BYTES] = {0}, ended[PATH_MAX + 1];
    snprintf(ended, sizeof ended, "%s$", name);
    return read_setting(fault, text) && strstr(ended, text);
}

// 0 if the disk has no size of its own.
static off_t capacity(void) {
    char text[TEXT_BYTES] = {0};
    return read_setting("capacity", text) ? atoll(text) : 0;
}

static off_t in_whole_blocks(off_t bytes) {
    return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static off_t used;

static int add_to_used(const char *path, const struct stat *status, int kind) {
    if (kind == FTW_F) used += in_whole_blocks(status->st_size);
    return 0;
}

// The caller holds the lock.
static off_t free_bytes(off_t size) {
    used = 0;
    ftw(disk, add_to_used, 8);
    return used < size ? size - used : 0;
}

// How long a file could grow. On a full disk, that is to the end of its last block.
static off_t longest(int fd, const char *name) {
    struct stat status;
    off_t size = capacity();
    bool is_full = is_hit("full", name);
    if ((!is_full && size == 0) || fstat(fd, &status) != 0) return LONG_MAX;
    return in_whole_blocks(status.st_size) + (is_full ? 0 : free_bytes(size));
}

static void record(const char *change, const char *name, off_t at, const void *data, size_t size) {
    char line[PATH_MAX + 64];
    int length = snprintf(line, sizeof line, "%s %lld %zu %s\n", change, (long long)at, size, name);
    struct iovec parts[] = {{line, length}, {(void *)data, size}};
    if (writev(trace, parts, 2) != (ssize_t)(length + size)) abort();
}

static void begin(void) { pthread_mutex_lock(&lock); }

static long end(long result) {
    int cause = errno;
    pthread_mutex_unlock(&lock);
    errno = cause;
    return result;
}

static long fail(int cause) {
    errno = cause;
    return -1;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    const char *name = on_disk(path);
    if (!name) return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    begin();
    bool existed = access(path, F_OK) == 0;
    int fd = syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (fd >= 0 && !existed) record("create", name, 0, "", 0);
    if (fd >= 0 && existed && flags & O_TRUNC) record("resize", name, 0, "", 0);
    return end(fd);
}

static ssize_t store(int fd, const char *name, const void *data, size_t size, off_t at) {
    off_t room = longest(fd, name) - at;
    if (room <= 0) return fail(ENOSPC);
    if ((size_t)room < size) size = room;
    ssize_t written = syscall(SYS_pwrite64, fd, data, size, at);
    if (written > 0) record("write", name, at, data, written);
    return written;
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t at) {
    char path[PATH_MAX];
    if (!file_on_disk(fd, path)) return syscall(SYS_pwrite64, fd, data, size, at);
    begin();
    return end(store(fd, on_disk(path), data, size, at));
}

ssize_t write(int fd, const void *data, size_t size) {
    char path[PATH_MAX];
    if (!file_on_disk(fd, path)) return syscall(SYS_write, fd, data, size);
    begin();
    off_t at = lseek(fd, 0, fcntl(fd, F_GETFL) & O_APPEND ? SEEK_END : SEEK_CUR);
    ssize_t written = store(fd, on_disk(path), data, size, at);
    if (written > 0) lseek(fd, written, SEEK_CUR);
    return end(written);
}

int ftruncate(int fd, off_t size) {
    char path[PATH_MAX];
    begin();
    int result = syscall(SYS_ftruncate, fd, size);
    if (result == 0 && file_on_disk(fd, path)) record("resize", on_disk(path), size, "", 0);
    return end(result);
}

// Allocated space holds no data, so the trace does not need it.
int fallocate(int fd, int mode, off_t at, off_t size) {
    char path[PATH_MAX];
    const char *name = file_on_disk(fd, path);
    begin();
    if (name && at + size > longest(fd, name)) return end(fail(ENOSPC));
    return end(syscall(SYS_fallocate, fd, mode, at, size));
}

int fstatvfs64(int fd, struct statvfs64 *status) {
    char path[PATH_MAX];
    int (*real)(int, struct statvfs64 *) = dlsym(RTLD_NEXT, "fstatvfs64");
    int result = real(fd, status);
    off_t size = capacity();
    if (result != 0 || size == 0 || !file_on_disk(fd, path)) return result;
    begin();
    status->f_frsize = BLOCK_BYTES;
    status->f_blocks = size / BLOCK_BYTES;
    status->f_bfree = status->f_bavail = free_bytes(size) / BLOCK_BYTES;
    return end(0);
}

// The model decides what is durable, so nothing is really synced. It takes a moment all the same,
// in which an answer that came too early would be seen.
int fsync(int fd) {
    char path[PATH_MAX];
    const char *name = file_on_disk(fd, path);
    if (!name) return syscall(SYS_fsync, fd);
    usleep(SYNC_MICROSECONDS);
    begin();
    bool fails = is_hit("fail-syncs", name) ||
                 (is_hit("fail-one-sync", name) &&
                  syscall(SYS_unlinkat, home, "fail-one-sync", 0) == 0);
    if (!is_hit("ignore-syncs", name)) record(fails ? "failed-sync" : "sync", name, 0, "", 0);
    return end(fails ? fail(EIO) : 0);
}

int mkdir(const char *path, mode_t mode) {
    begin();
    int result = syscall(SYS_mkdirat, AT_FDCWD, path, mode);
    if (result == 0 && on_disk(path)) record("mkdir", on_disk(path), 0, "", 0);
    return end(result);
}

int rename(const char *from, const char *to) {
    begin();
    int result = syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
    const char *name = on_disk(to);
    if (result == 0 && name) record("rename", on_disk(from), 0, name, strlen(name));
    return end(result);
}

int unlinkat(int folder, const char *name, int flags) {
    char path[PATH_MAX], whole[2 * PATH_MAX];
    bool is_relative = name[0] != '/' && file_on_disk(folder, path);
    snprintf(whole, sizeof whole, "%s%s%s", is_relative ? path : "", is_relative ? "/" : "", name);
    begin();
    int result = syscall(SYS_unlinkat, folder, name, flags);
    if (result == 0 && on_disk(whole)) record("unlink", on_disk(whole), 0, "", 0);
    return end(result);
}

int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }

int fdatasync(int fd) __attribute__((alias("fsync")));
int open64(const char *, int, ...) __attribute__((alias("open")));
ssize_t pwrite64(int, const void *, size_t, off64_t) __attribute__((alias("pwrite")));
int fallocate64(int, int, off64_t, off64_t) __attribute__((alias("fallocate")));
int ftruncate64(int, off64_t) __attribute__((alias("ftruncate")));
