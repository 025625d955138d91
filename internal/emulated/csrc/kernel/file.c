// The calls into libc and libnl that this library takes over when preloaded.
#include <fcntl.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel.h"

#define NODE "/dev/infiniband/uverbs"

static const char *redirect(const char *path) { return strncmp(path, NODE, strlen(NODE)) ? path : "/dev/null"; }

// The table is read without the lock to let other descriptors pass.
static struct file {
	struct context *_Atomic context;
	struct event_file *_Atomic events;
} files[1 << 20];

static struct file *file_at(int fd)
{
	static struct file none;
	return (unsigned)fd < COUNT(files) ? &files[fd] : &none;
}

void file_add_events(struct event_file *file)
{
	file->users++;
	files[file->fd].events = file;
}

struct event_file *file_events(int fd) { return file_at(fd)->events; }

// Without netlink libibverbs looks in SYSFS_PATH, and so never finds a host's own devices.
EXPORT void *nl_socket_alloc(void) { return NULL; }

EXPORT int stat(const char *path, struct stat *out) { return fstatat(AT_FDCWD, redirect(path), out, 0); }

// Libraries built for glibc before 2.33 call this for stat.
EXPORT int __xstat(int version, const char *path, struct stat *out) { return fstatat(AT_FDCWD, redirect(path), out, 0); }

EXPORT int open(const char *path, int flags, ...)
{
	va_list args;
	va_start(args, flags);
	mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(args, mode_t) : 0;
	va_end(args);
	int fd = openat(AT_FDCWD, redirect(path), flags, mode);
	if (fd >= 0 && redirect(path) != path) {
		files[fd].context = allocate(sizeof(struct context));
		files[fd].context->device = atoi(path + strlen(NODE));
	}
	return fd;
}

EXPORT int close(int fd)
{
	struct file *file = file_at(fd);
	if (file->context || file->events) {
		lock();
		if (file->context)
			context_destroy(file->context);
		if (file->events) {
			file->events->closed = true;
			event_file_release(file->events);
		}
		file->context = NULL;
		file->events = NULL;
		unlock();
	}
	return syscall(SYS_close, fd);
}

// ENOTTY makes libibverbs write its commands. /dev/null gives it too, but not under qemu-user.
EXPORT int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	va_start(args, request);
	void *argument = va_arg(args, void *);
	va_end(args);
	if (!file_at(fd)->context)
		return syscall(SYS_ioctl, fd, request, argument);
	lock();
	int err = run_ioctl(files[fd].context, argument);
	unlock();
	if (err)
		errno = err;
	return err ? -1 : 0;
}

EXPORT ssize_t write(int fd, const void *buffer, size_t size)
{
	struct context *context = file_at(fd)->context;
	if (!context)
		return syscall(SYS_write, fd, buffer, size);
	lock();
	catch_up();
	int err = run_command(context, buffer, size);
	catch_up();
	unlock();
	if (!err)
		return size;
	errno = err;
	return -1;
}

// read_event returns an errno, or 0.
static int read_event(int fd, void *buffer)
{
	lock();
	struct event_file *file = file_events(fd);
	int err = file ? injected_error(file->async ? READ_ASYNC_EVENT : READ_CQ_EVENT, 0) : EBADF;
	unlock();
	for (bool taken = false; !err && !taken;) {
		eventfd_t count;
		if (eventfd_read(fd, &count))
			return errno;
		lock();
		if (!(file = file_events(fd))) {
			err = EBADF;
		} else if ((taken = event_take(file, buffer))) {
			if (!file->async && hold == UNTIL_EVENT)
				release();
		} else if (device_removed) {
			eventfd_write(fd, 1); // it stays readable
			err = EIO;
		}
		unlock();
	}
	return err;
}

EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
	if (!file_events(fd))
		return syscall(SYS_read, fd, buffer, size);
	int err = read_event(fd, buffer);
	if (err)
		errno = err;
	return err ? -1 : size;
}

// The adapter's registers are ordinary memory.
EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (!file_at(fd)->context)
		return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
	void *page = (void *)syscall(SYS_mmap, address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page != MAP_FAILED && adapter.map) {
		lock();
		adapter.map(page, size, offset);
		unlock();
	}
	return page;
}
