/* A FUSE file system that can stop answering: stalling FILE FOLDER.
 * FILE appears in FOLDER under every name, and takes writes without keeping them. While a file named `stall`
 * exists in the working folder, requests get no answer. */
#include "truth.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define FILE_NODE 2
#define LARGEST_TRANSFER (128 << 10)
#define FOR_EVER 3600

static int device, content;
static char request[2 * LARGEST_TRANSFER], data[LARGEST_TRANSFER];
static const struct fuse_in_header *const header = (void *)request;

static void reply(int error, const void *body, size_t length)
{
	struct fuse_out_header out = { sizeof(out) + length, -error, header->unique };
	struct iovec parts[] = { { &out, sizeof(out) }, { (void *)body, length } };

	/* The caller may have been killed meanwhile. */
	MUST(writev(device, parts, 2) > 0 || errno == ENOENT);
}

#define REPLY(type, ...) reply(0, &(struct type){ __VA_ARGS__ }, sizeof(struct type))

static struct fuse_attr attributes(__u64 node)
{
	struct fuse_attr it = { .ino = node, .nlink = 1, .mode = S_IFDIR | 0755 };

	if (node == FILE_NODE) {
		it.mode = S_IFREG | 0755;
		it.size = lseek(content, 0, SEEK_END);
	}
	return it;
}

static void answer(const void *body)
{
	const struct fuse_read_in *wanted = body;

	switch (header->opcode) {
	case FUSE_INIT:
		REPLY(fuse_init_out, .major = FUSE_KERNEL_VERSION, .minor = 31, .max_write = LARGEST_TRANSFER);
		break;
	case FUSE_LOOKUP:
		REPLY(fuse_entry_out, .nodeid = FILE_NODE, .entry_valid = FOR_EVER, .attr = attributes(FILE_NODE));
		break;
	case FUSE_GETATTR:
	case FUSE_SETATTR:
		REPLY(fuse_attr_out, .attr = attributes(header->nodeid));
		break;
	case FUSE_OPEN:
		REPLY(fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
		break;
	case FUSE_READ:
		reply(0, data, pread(content, data, wanted->size, wanted->offset));
		break;
	case FUSE_WRITE:
		REPLY(fuse_write_out, .size = ((const struct fuse_write_in *)body)->size);
		break;
	case FUSE_STATFS:
		REPLY(fuse_statfs_out, .st.namelen = 255);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	default:
		reply(ENOSYS, NULL, 0);
	}
}

int main(int argc, char **argv)
{
	char options[80];

	MUST(argc == 3 && (content = open(argv[1], O_RDONLY)) >= 0 && (device = open("/dev/fuse", O_RDWR)) >= 0);
	snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
	MUST(mount("stalling", argv[2], "fuse", 0, options) == 0);
	tell("ready", getpid());
	while (read(device, request, sizeof(request)) > 0 || errno == ENOENT) {
		if (access("stall", F_OK) == 0)
			tell("stalled", header->opcode);
		while (access("stall", F_OK) == 0)
			idle_for(5 * MS);
		answer(header + 1);
	}
	return 0;
}
