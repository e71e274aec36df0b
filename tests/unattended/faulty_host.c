/* Preloaded into llem's own processes, this makes the host fail on request.
 *
 * FAULT_LOCK_ERRNO  Every lock on a file under FAULT_DIR fails with this number.
 * FAULT_COUNTER     A file of 8 bytes that counts, across processes, each start of a process or
 *                   thread and each creation, write, sync and rename under FAULT_DIR.
 * FAULT_AT          The call with this count fails, and is named in the file FAULT_LOG.
 * FAULT_ERRNO       How a file operation fails.
 * FAULT_TEAR        A failing write first writes half of its bytes.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static const char *folder;
static long *counter;

static int number(const char *variable) {
    const char *value = getenv(variable);
    return value ? atoi(value) : 0;
}

__attribute__((constructor)) static void begin(void) {
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0 || strcmp(basename(program), "llem")) return;
    folder = getenv("FAULT_DIR");
    if (!getenv("FAULT_COUNTER")) return;
    int file = syscall(SYS_openat, AT_FDCWD, getenv("FAULT_COUNTER"), O_RDWR);
    counter = mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static int fails(const char *call, const char *object, int error) {
    if (!counter || __atomic_add_fetch(counter, 1, __ATOMIC_SEQ_CST) != number("FAULT_AT")) return 0;
    int log = syscall(SYS_openat, AT_FDCWD, getenv("FAULT_LOG"), O_WRONLY | O_CREAT, 0644);
    dprintf(log, "%s %s\n", call, object);
    close(log);
    errno = error;
    return 1;
}

/* Fills in the real path of a file that need not exist yet. */
static int is_watched(const char *path, char *real) {
    char parent[PATH_MAX];
    if (!folder) return 0;
    if (!realpath(path, real)) {
        snprintf(parent, sizeof parent, "%s%s", strchr(path, '/') ? "" : "./", path);
        *strrchr(parent, '/') = 0;
        if (!realpath(parent, real)) return 0;
        strcat(strcat(real, "/"), basename(path));
    }
    return !strncmp(real, folder, strlen(folder));
}

static int is_watched_file(int file, char *real) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = folder ? readlink(link, real, PATH_MAX - 1) : -1;
    if (length < 0) return 0;
    real[length] = 0;
    return !strncmp(real, folder, strlen(folder));
}

static int path_fails(const char *call, const char *path) {
    char real[2 * PATH_MAX];
    return counter && is_watched(path, real) && fails(call, real, number("FAULT_ERRNO"));
}

static int file_fails(const char *call, int file) {
    char real[PATH_MAX];
    return counter && is_watched_file(file, real) && fails(call, real, number("FAULT_ERRNO"));
}

ssize_t write(int file, const void *bytes, size_t count) {
    if (!file_fails("write", file)) return syscall(SYS_write, file, bytes, count);
    if (number("FAULT_TEAR")) syscall(SYS_write, file, bytes, count / 2);
    errno = number("FAULT_ERRNO");
    return -1;
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    return file_fails("write", file) ? -1 : syscall(SYS_pwrite64, file, bytes, count, offset);
}

ssize_t copy_file_range(int from, off64_t *in, int to, off64_t *out, size_t count, unsigned flags) {
    return file_fails("write", to) ? -1 : syscall(SYS_copy_file_range, from, in, to, out, count, flags);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return flags & O_CREAT && path_fails("create", path) ? -1 : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) && path_fails("create", path) ? -1 : REAL(mkdir)(path, mode);
}

int rename(const char *from, const char *to) { return path_fails("rename", to) ? -1 : REAL(rename)(from, to); }

/* Nothing here cuts the power, so a sync that does not fail need not wait for the disk. */
int fsync(int file) { return file_fails("sync", file) ? -1 : 0; }

int fdatasync(int file) { return fsync(file); }

pid_t fork(void) { return fails("spawn", "by fork", EAGAIN) ? -1 : REAL(fork)(); }

int posix_spawnp(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const words[], char *const variables[]) {
    if (fails("spawn", program, EAGAIN)) return EAGAIN;
    return REAL(posix_spawnp)(pid, program, actions, attributes, words, variables);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument) {
    return fails("thread", "", EAGAIN) ? EAGAIN : REAL(pthread_create)(thread, attributes, work, argument);
}

int fcntl(int file, int command, ...) {
    char real[PATH_MAX];
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    int is_lock = command == F_OFD_SETLK || command == F_OFD_GETLK;
    if (!is_lock || !number("FAULT_LOCK_ERRNO") || !is_watched_file(file, real)) {
        return syscall(SYS_fcntl, file, command, argument);
    }
    errno = number("FAULT_LOCK_ERRNO");
    return -1;
}
