/* The Python frames of the running thread. They go into the stack's record ahead of the native ones, and user
 * space merges the two. support/runtimes/src/python/threads.rs has the twin, for threads that user space reads.
 *
 * A code object is sent when it is first seen, since it may be freed before user space could read it. */
#pragma once
#include "accounting/ring.h"
#include "runtimes/thread_state.h"

/* Offsets in objects: the type; the length of a string or of bytes; a string's hash and flags; the bytes themselves. */
enum { OBJECT_TYPE = 8, OBJECT_LENGTH = 16, STRING_HASH = 24, STRING_FLAGS = 32, BYTES_DATA = 32 };
#define STRING_IS_ASCII 0x40
/* Before the characters of a string that is not ASCII. */
#define LARGEST_STRING_HEADER 72
/* From 3.12 on, a frame with at least this owner only marks a call from C, and lies on the native stack. */
#define OWNED_BY_NATIVE_STACK 3
/* From 3.14 on, a frame's pointer to its code has flags in these. */
#define REFERENCE_TAGS 3

/* Of an array of words. */
#define WORD_AT(words, offset)                                        \
	({                                                            \
		u64 at = (offset) / 8;                                \
		PIN(at);                                              \
		at < sizeof(words) / 8 ? (words)[at] : 0;             \
	})

/* Copies the start of an object, and gives the number of bytes. */
INLINE u64 copy_object(void *to, u64 room, u64 address, u64 bytes)
{
	PIN(bytes);
	if (bytes > room)
		bytes = room;
	return read_user(to, bytes, address) ? 0 : bytes;
}

INLINE u64 copy_string(struct scratch *s, void *to, u64 room, u64 string)
{
	u64 length = (u32)user_word(string + OBJECT_LENGTH);
	bool is_ascii = user_word(string + STRING_FLAGS) & STRING_IS_ASCII;

	return copy_object(to, room, string, is_ascii ? s->runtime.python.ascii_text + length : LARGEST_STRING_HEADER + 4 * length);
}

/* For the code object whose header has been read. */
GLOBAL long send_code(struct scratch *s)
{
	if (!s)
		return false;

	struct python_layout *layout = &s->runtime.python;
	struct code_record *code = &s->code;
	u64 lines = WORD_AT(code->header, layout->code_lines);

	code->kind = RECORD_CODE;
	code->instance = s->runtime.instance;
	code->name_bytes = copy_string(s, code->name, sizeof(code->name), WORD_AT(code->header, layout->code_name));
	code->file_bytes = copy_string(s, code->file, sizeof(code->file), WORD_AT(code->header, layout->code_file));

	u64 bytes = copy_object(code->lines, sizeof(code->lines), lines, BYTES_DATA + (u32)user_word(lines + OBJECT_LENGTH));

	PIN(bytes);
	return bytes <= sizeof(code->lines) && announce(code->id, code, sizeof(*code) - sizeof(code->lines) + bytes);
}

/* A freed code object's address is soon that of another, and so are those of its strings. From 3.12 on its header
 * has a serial number. Before that, the hash of its name and the end of its file's name have to tell them apart. */
INLINE u64 identify_code(struct scratch *s)
{
	struct python_layout *layout = &s->runtime.python;
	u64 *header = s->code.header;
	/* The first two words have its reference count. Before 3.11 the last two are a cache. */
	u64 hash = mix(hash_words(header + 2, 14), s->code.address + s->runtime.instance);

	if (layout->minor >= 12)
		return hashed_id(hash);

	u64 file = WORD_AT(s->code.header, layout->code_file);
	u64 plain_name = layout->minor == 11 ? header[15] : header[14];

	hash = mix(hash, user_word(plain_name + STRING_HASH));
	return hashed_id(mix(hash, user_word(file + layout->ascii_text + user_word(file + OBJECT_LENGTH) - 8)));
}

INLINE struct python_frame *python_frame_at(struct scratch *s, u64 index)
{
	PIN(index);
	if (index >= MAX_PYTHON_FRAMES)
		return NULL;
	PIN(index);
	return (struct python_frame *)s->user_words + index;
}

INLINE long end_python_walk(struct scratch *s, enum walk_end end)
{
	s->python.end = end;
	return LOOP_STOP;
}

static long walk_python_frame(u64 index, struct scratch **context)
{
	struct scratch *s = *context;
	struct python_layout *layout = &s->runtime.python;
	struct python_walk *walk = &s->python;
	u64 address = walk->frame;

	if (!address)
		return end_python_walk(s, END_WHOLE);
	if (read_user(walk->words, layout->minor < 11 ? 112 : 80, address))
		return end_python_walk(s, END_BROKEN);
	walk->frame = WORD_AT(walk->words, layout->previous_frame);

	u8 mark = WORD_AT(walk->words, layout->frame_mark) >> layout->frame_mark % 8 * 8;
	bool is_native = layout->minor >= 12 && mark >= OWNED_BY_NATIVE_STACK;
	struct python_frame *frame = python_frame_at(s, (u64)walk->count - is_native);

	if (is_native) {
		if (frame)
			frame->anchor = address;
		return LOOP_GO_ON;
	}
	if (!frame)
		return LOOP_STOP;
	s->code.address = WORD_AT(walk->words, layout->frame_code) & ~REFERENCE_TAGS;
	if (read_user(s->code.header, sizeof(s->code.header), s->code.address) || s->code.header[OBJECT_TYPE / 8] != layout->code_type)
		return end_python_walk(s, END_BROKEN);
	frame->code = s->code.id = identify_code(s);
	if (!was_seen(s->code.id) && !send_code(s))
		return end_python_walk(s, END_COPY_SKIPPED);
	frame->instruction = WORD_AT(walk->words, layout->frame_instruction);
	if (layout->minor < 11)
		frame->instruction = (u32)frame->instruction;
	frame->anchor = 0;
	if (layout->minor == 10 || (layout->minor == 11 && mark)) {
		frame->anchor = walk->cframe;
		walk->cframe = user_word(walk->cframe + layout->previous_cframe);
	}
	walk->hash = mix(mix(walk->hash, frame->code), frame->instruction);
	walk->count++;
	return LOOP_GO_ON;
}

/* `state` is from own_thread_state. */
GLOBAL long walk_python(struct scratch *s, u64 state)
{
	struct scratch *context = s;

	if (!s)
		return 0;
	s->python.frame = state ? innermost_python_frame(&s->runtime.python, state) : 0;
	s->python.cframe = s->runtime.python.minor < 12 ? user_word(state + s->runtime.python.thread_cframe) : 0;
	s->python.end = END_TOO_DEEP;
	loop(2 * MAX_PYTHON_FRAMES + 1, walk_python_frame, &context, 0);
	s->python.hash = mix(s->python.hash, s->python.end);
	return 0;
}
