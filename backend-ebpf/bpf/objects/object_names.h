/* The ids of files and sockets as objects. Each is put together in the scratch, and sent when it is new. */
#pragma once
#include "accounting/ring.h"
#include "accounting/scratch.h"
#include "kernel/sockets.h"
#include "objects/quota.h"

#define OBJECT_ID_FLAGS (OBJECT_MERGED | (OBJECT_KINDS - 1))
#define MAX_PATH_STEPS 64
#define FILE_TYPE_MASK 0170000
#define FILE_TYPE_PIPE 0010000
#define FILE_TYPE_SOCKET 0140000
#define FIRST_EPHEMERAL_PORT 32768

/* How an object is waited for. The first is also a flag of its record. */
enum { USE_SENDS = OBJECT_SENDS, USE_IS_SLOW = 1 };

INLINE enum object_kind kind_of_object(u64 id)
{
	return id % OBJECT_KINDS;
}

INLINE u64 object_id(u64 hash, u64 kind_and_flag)
{
	return hashed_id(mix(hash, kind_and_flag) & ~OBJECT_ID_FLAGS) | kind_and_flag;
}

INLINE void begin_object(struct scratch *s, u32 use)
{
	s->object = (struct object_record){ .kind = RECORD_OBJECT, .flags = use & USE_SENDS };
}

GLOBAL u64 announce_object(struct scratch *s, u64 id)
{
	u64 bytes = s ? s->object.text_bytes : -1;

	PIN(bytes);
	if (!s || bytes > sizeof(s->object_text))
		return 0;
	s->object.id = id;
	announce(id, &s->object, sizeof(s->object) + bytes);
	return id;
}

INLINE u32 type_of_file(u64 file)
{
	return WORD_OF(WORD_OF(file, file, f_inode), inode, i_mode) & FILE_TYPE_MASK;
}

/* `path` is the address of a struct path. */
INLINE struct path_walk start_of_walk(u64 path)
{
	return (struct path_walk){ .dentry = WORD_OF(path, path, dentry), .mount = WORD_OF(path, path, mnt) };
}

static long add_path_part(u32 index, struct scratch **context)
{
	struct scratch *s = *context;
	u64 dentry = s->path.dentry, at = s->object.text_bytes;

	if (dentry == WORD_OF(s->path.mount, vfsmount, mnt_root)) {
		u64 mount = s->path.mount - OFFSET(mount, mnt), above = WORD_OF(mount, mount, mnt_parent);

		s->path.dentry = WORD_OF(mount, mount, mnt_mountpoint);
		s->path.mount = above + OFFSET(mount, mnt);
		s->object.flags |= above == mount ? OBJECT_ROOTED : 0;
		return above == mount ? LOOP_STOP : LOOP_GO_ON;
	}
	PIN(at);
	if (at >= PATH_BYTES)
		return LOOP_STOP;

	long bytes = read_kernel_string((char *)s->object_text + at, FILE_NAME_LIMIT, (void *)WORD_OF(dentry, dentry, d_name.name));

	s->object.text_bytes = at + (bytes > 0 ? bytes : 0);
	s->path.dentry = WORD_OF(dentry, dentry, d_parent);
	return bytes <= 0 || s->path.dentry == dentry ? LOOP_STOP : LOOP_GO_ON;
}

/* A name's hash is salted with its folder, so a file that is made anew under its old name keeps this. */
INLINE u64 hash_place(u64 mount, u64 dentry)
{
	return mix(mix(mount, WORD_OF(dentry, dentry, d_parent)), WORD_OF(dentry, dentry, d_name.hash_len));
}

/* The file at `s->path`, or else its folder, or else its file system. Any text that the
 * object has already is the file's path from there. */
GLOBAL u64 name_path(struct scratch *s, u32 kind, u32 use)
{
	if (!s)
		return 0;

	struct scratch *context = s;
	u64 mount = s->path.mount, dentry = s->path.dentry;
	u64 folder = s->path.text_hash ? dentry : WORD_OF(dentry, dentry, d_parent);
	u64 id = object_id(mix(hash_place(mount, dentry), s->path.text_hash + (use & USE_SENDS)), kind);

	if (!admit(id, kind, folder ^ s->path.folder_hash, use & USE_IS_SLOW)) {
		u64 kept = s->path.folder_bytes % FILE_NAME_LIMIT;

		((char *)s->object_text)[kept] = 0;
		s->object.text_bytes = kept ? kept + 1 : 0;
		s->object.flags = OBJECT_MERGED;
		s->path.dentry = folder;
		id = object_id(mix(hash_place(mount, folder), s->path.folder_hash), kind | OBJECT_MERGED);
		if (!admit(id, OBJECT_FOLDER, NO_GROUP, false)) {
			s->object.text_bytes = 0;
			s->path.dentry = WORD_OF(mount, vfsmount, mnt_root);
			id = object_id(mount, kind | OBJECT_MERGED);
		}
	}
	if (was_seen(id))
		return id;
	loop(MAX_PATH_STEPS, add_path_part, &context, 0);
	return announce_object(s, id);
}

/* A connection inherits its listener's backlog. One of zero leaves only the ports to tell by. */
INLINE bool is_accepted(u64 sock)
{
	if (family_of(sock) == AF_UNIX) {
		u64 own = WORD_OF(sock, unix_sock, addr);

		return own && ((u32)WORD_OF(own, unix_address, refcnt) > 1 || !WORD_OF(WORD_OF(sock, unix_sock, peer), unix_sock, addr));
	}
	return (u32)WORD_OF(sock, sock, sk_max_ack_backlog) ||
	       (port_of(sock) < FIRST_EPHEMERAL_PORT && (u8)WORD_OF(sock, sock, __sk_common.skc_dport) >= FIRST_EPHEMERAL_PORT >> 8);
}

INLINE u64 name_unix_socket(struct scratch *s, u64 sock)
{
	u64 peer = WORD_OF(sock, unix_sock, peer);

	if (!peer && WORD_OF(sock, unix_sock, addr))
		s->object.flags |= OBJECT_LISTENS;
	else if (is_accepted(sock))
		s->object.flags |= OBJECT_ACCEPTED;

	u64 address = WORD_OF(s->object.flags & (OBJECT_LISTENS | OBJECT_ACCEPTED) ? sock : peer, unix_sock, addr);
	u64 bytes = (u32)WORD_OF(address, unix_address, len) - FAMILY_BYTES;

	PIN(bytes);
	if (bytes > ADDRESS_BYTES)
		return OBJECT_UNIX;
	__builtin_memset(s->object_text, 0, ADDRESS_BYTES);
	read_kernel(s->object_text, bytes, (void *)(address + OFFSET(unix_address, name) + FAMILY_BYTES));
	s->object.text_bytes = bytes;

	u64 id = object_id(mix(hash_words(s->object_text, ADDRESS_BYTES / 8), s->object.flags), OBJECT_UNIX);

	return admit(id, OBJECT_UNIX, NO_GROUP, false) ? announce_object(s, id) : OBJECT_UNIX;
}

INLINE u64 address_id(struct object_record *object, u32 kind)
{
	u64 *address = (u64 *)object->address, ports = (u64)object->port << 16 | object->own_port;

	return object_id(mix(mix(mix(ports, object->flags), address[0]), address[1]), kind | (object->flags & OBJECT_MERGED));
}

/* A client's port is left out. Beyond the quota, so is the far end's address. */
GLOBAL u64 name_socket(struct scratch *s, u64 sock, u32 use)
{
	if (!s)
		return 0;

	struct object_record *object = &s->object;

	object->family = family_of(sock);
	if (object->family == AF_UNIX)
		return name_unix_socket(s, sock);

	u16 type = WORD_OF(sock, sock, sk_type), port = __builtin_bswap16(WORD_OF(sock, sock, __sk_common.skc_dport));
	u32 kind = type == SOCK_STREAM ? OBJECT_TCP : OBJECT_UDP;

	if ((object->family != AF_INET && object->family != AF_INET6) || (type != SOCK_STREAM && type != SOCK_DGRAM))
		return 0;
	object->flags |= !port ? OBJECT_LISTENS : kind == OBJECT_TCP && is_accepted(sock) ? OBJECT_ACCEPTED : 0;
	if (object->flags & (OBJECT_LISTENS | OBJECT_ACCEPTED))
		object->own_port = port_of(sock);
	else
		object->port = port;
	if (TYPE_HAS(sock, __sk_common.skc_v6_daddr) && object->family == AF_INET6)
		read_kernel(object->address, 16, (void *)(sock + OFFSET(sock, __sk_common.skc_v6_daddr)));
	else
		read_kernel(object->address, 4, (void *)(sock + OFFSET(sock, __sk_common.skc_daddr)));

	u64 id = address_id(object, kind);

	if (admit(id, kind, object->port | object->own_port, use & USE_IS_SLOW))
		return announce_object(s, id);
	__builtin_memset(object->address, 0, sizeof(object->address));
	object->flags |= OBJECT_MERGED;
	id = address_id(object, kind);
	return admit(id, OBJECT_FOLDER, NO_GROUP, false) ? announce_object(s, id) : kind;
}

INLINE u64 sock_of_file(u64 file)
{
	return WORD_OF(WORD_OF(file, file, private_data), socket, sk);
}

GLOBAL u64 name_file(struct scratch *s, u64 file, u32 use)
{
	if (!s || !file)
		return 0;

	u32 type = type_of_file(file);

	begin_object(s, use);
	if (type == FILE_TYPE_SOCKET)
		return name_socket(s, sock_of_file(file), use);
	s->path = start_of_walk(file + OFFSET(file, f_path));
	if (type == FILE_TYPE_PIPE && WORD_OF(s->path.dentry, dentry, d_parent) == s->path.dentry)
		return OBJECT_PIPE;
	return name_path(s, type == FILE_TYPE_PIPE ? OBJECT_PIPE : OBJECT_FILE, use);
}
