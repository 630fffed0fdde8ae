/* Makes every /proc/.../wchan read "0", as on kernels that cannot name where a task sleeps.
 *
 *   gcc -shared -fPIC -o no_wchan.so no_wchan.c && LD_PRELOAD=./no_wchan.so perfmon
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int open64(const char *path, int flags, ...) {
    va_list more;
    va_start(more, flags);
    mode_t mode = va_arg(more, int);
    va_end(more);
    const char *slash = strrchr(path, '/');
    int fd = syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (fd < 0 || !slash || strcmp(slash, "/wchan")) return fd;
    close(fd);
    fd = memfd_create("wchan", MFD_CLOEXEC);
    return pwrite(fd, "0", 1, 0) == 1 ? fd : -1;
}

int open(const char *path, int flags, ...) __attribute__((alias("open64")));
