/*
 * pipeline.c
 *	  Asynchronous direct reads that do not stall writers.  Runs in readers,
 *	  and in a session that calls verify_relation().
 *
 * A plain direct read holds the file's inode lock while it waits, and first
 * writes back the dirty cached pages in its range.  Kernel asynchronous I/O
 * with RWF_NOWAIT does neither: it answers EAGAIN.  The range is then
 * narrowed, so that only pages that are about to be overwritten anyway are
 * read from the cache.
 *
 * A process has one pipeline and keeps it, as destroying the kernel's context
 * takes tens of milliseconds.
 */
#include "postgres.h"

#include <libaio.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"

#include "storage/pipeline.h"
#include "wait.h"

/* Reads in flight: this many full chunks, or MAX_READS of small files. */
#ifndef BGV_QUEUE_DEPTH
#define BGV_QUEUE_DEPTH 4
#endif
#define MAX_READS 32
#define ARENA_PAGES (BGV_QUEUE_DEPTH * BGV_CHUNK_PAGES)
#define HUGE_PAGE_BYTES ((size_t) 2 * 1024 * 1024)

/* EAGAIN for one page may be a lock that a writer holds for a moment. */
#define LONE_PAGE_TRIES 3

typedef struct Request
{
	struct iocb control; /* first, as the kernel hands back its address */
	bool in_kernel;
	long result; /* bytes, or a negated errno */
	double submitted_ms;
	double completed_ms;
} Request;

typedef struct Slot
{
	BgvRead read;
	Request request;
	int fd; /* -1 if the read is not asynchronous */
	int arena_page;
} Slot;

static io_context_t context;
static bool have_context;
static char *arena;
static Slot slots[MAX_READS];

/* Running counts, so that taken <= submitted <= added. */
static uint64 taken;
static uint64 submitted;
static uint64 added;

static Slot *
slot_at(uint64 count)
{
	return &slots[count % MAX_READS];
}

/* Huge pages halve the kernel's work of pinning the buffer for each read. */
static void
set_up(void)
{
	size_t bytes = TYPEALIGN(HUGE_PAGE_BYTES, (size_t) ARENA_PAGES * BLCKSZ);

	arena = aligned_alloc(HUGE_PAGE_BYTES, bytes);
	if (arena == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	(void) madvise(arena, bytes, MADV_HUGEPAGE);
}

/* Where in the circular arena a full chunk fits, or -1. */
static int
free_arena_page(void)
{
	const Slot *newest = slot_at(added - 1);
	int oldest_page = slot_at(taken)->arena_page;
	int next = newest->arena_page + newest->read.chunk.count;

	if (taken == added)
		return 0;
	if (next > oldest_page)
	{
		if (next + BGV_CHUNK_PAGES <= ARENA_PAGES)
			return next;
		next = 0;
	}
	return next + BGV_CHUNK_PAGES <= oldest_page ? next : -1;
}

/* Refilling only when half empty lets small reads share a system call. */
bool
bgv_pipeline_wants_more(void)
{
	return added - taken <= MAX_READS / 2;
}

/* Cached reads are synchronous, and fastest in one buffer that stays hot. */
bool
bgv_pipeline_has_room(void)
{
	if (bgv_settings.read_mode == BGV_READ_CACHED)
		return taken == added;
	return added - taken < MAX_READS && free_arena_page() >= 0;
}

static void
prepare(Request *request, const Slot *slot, int start, int count)
{
	const BgvChunk *chunk = &slot->read.chunk;

	io_prep_pread(&request->control, slot->fd,
				  bgv_nth_page(chunk->pages, start), (size_t) count * BLCKSZ,
				  bgv_chunk_offset(chunk, start));
	request->control.aio_rw_flags = RWF_NOWAIT;
	request->in_kernel = false;
}

void
bgv_pipeline_add(const BgvFork *fork, BlockNumber first, int count, int file)
{
	Slot *slot = slot_at(added);

	if (arena == NULL)
		set_up();
	slot->arena_page = free_arena_page();
	slot->read.file = file;
	slot->fd = -1;
	bgv_chunk_init(&slot->read.chunk, fork, first, count,
				   bgv_nth_page(arena, slot->arena_page));
	if (bgv_settings.read_mode == BGV_READ_DIRECT)
	{
		if (!have_context)
			have_context = io_setup(MAX_READS + 1, &context) == 0;
		if (have_context)
			slot->fd = bgv_chunk_open(&slot->read.chunk, BGV_READ_DIRECT);
		slot->read.chunk.direct_refused =
			!have_context || (slot->fd < 0 && errno == EINVAL);
	}
	prepare(&slot->request, slot, 0, count);
	added++;
}

static void
submit(struct iocb **controls, int count)
{
	double now = bgv_clock_ms();

	for (int i = 0; i < count;)
	{
		int accepted = io_submit(context, count - i, controls + i);

		for (int end = i + Max(accepted, 1); i < end; i++)
		{
			Request *request = (Request *) controls[i];

			request->in_kernel = accepted > 0;
			request->result = accepted;
			request->submitted_ms = request->completed_ms = now;
		}
	}
}

static void
submit_added(void)
{
	struct iocb *controls[MAX_READS];
	int count = 0;

	for (; submitted < added; submitted++)
	{
		if (slot_at(submitted)->fd >= 0)
			controls[count++] = &slot_at(submitted)->request.control;
	}
	submit(controls, count);
}

/* Takes in completions, waiting briefly for the first. */
static void
reap(void)
{
	struct io_event events[MAX_READS + 1];
	struct timespec timeout = {.tv_nsec = 100L * 1000 * 1000};
	int count;
	double now;

	pgstat_report_wait_start(bgv_wait_event(BGV_WAIT_READ));
	count = io_getevents(context, 1, lengthof(events), events, &timeout);
	pgstat_report_wait_end();
	now = bgv_clock_ms();
	for (int i = 0; i < count; i++)
	{
		Request *request = (Request *) events[i].obj;

		request->in_kernel = false;
		request->result = (long) events[i].res;
		request->completed_ms = now;
	}
}

static long
await(const Request *request)
{
	while (request->in_kernel)
	{
		CHECK_FOR_INTERRUPTS();
		reap();
	}
	return request->result;
}

/* The request for a part of a chunk.  Static, as it may outlive an error. */
static Request part_request;

static long
read_part(const Slot *slot, int start, int count)
{
	struct iocb *control = &part_request.control;

	prepare(&part_request, slot, start, count);
	submit(&control, 1);
	return await(&part_request);
}

/* Finishes a part of a chunk for which the kernel has answered "result". */
static void
finish_part(Slot *slot, int start, int count,
			long result) /* NOLINT(misc-no-recursion) */
{
	BgvChunk *chunk = &slot->read.chunk;

	for (int tries = 1;
		 count == 1 && result == -EAGAIN && tries < LONE_PAGE_TRIES; tries++)
		result = read_part(slot, start, 1);

	if (result == -EAGAIN && count > 1)
	{
		int half = count / 2;

		finish_part(slot, start, half, read_part(slot, start, half));
		finish_part(slot, start + half, count - half,
					read_part(slot, start + half, count - half));
	}
	else if (result == -EAGAIN || result == -EOPNOTSUPP || result == -EINVAL)
	{
		chunk->direct_refused |= result != -EAGAIN;
		bgv_chunk_read_part(chunk, start, count, BGV_READ_CACHED);
	}
	else if (result != (long) count * BLCKSZ)
		bgv_chunk_read_part(chunk, start, count, BGV_READ_DIRECT);
}

/* Btrfs answers EAGAIN to every such read that exceeds a memory page. */
static bool
always_refuses_nowait(int fd)
{
	struct statfs filesystem;

	return fstatfs(fd, &filesystem) == 0 &&
		   (uint32) filesystem.f_type == BTRFS_SUPER_MAGIC;
}

const BgvRead *
bgv_pipeline_oldest(void)
{
	return taken < added ? &slot_at(taken)->read : NULL;
}

/* Completes the oldest read, which stays valid until another is added. */
BgvRead *
bgv_pipeline_take(void)
{
	Slot *slot = slot_at(taken);
	BgvChunk *chunk = &slot->read.chunk;

	submit_added();
	if (slot->fd < 0)
	{
		double started = bgv_clock_ms();

		bgv_chunk_read_part(chunk, 0, chunk->count,
							chunk->direct_refused ? BGV_READ_CACHED
												  : bgv_settings.read_mode);
		slot->read.latency_ms = bgv_clock_ms() - started;
	}
	else
	{
		long result = await(&slot->request);

		slot->read.latency_ms =
			slot->request.completed_ms - slot->request.submitted_ms;
		if (result == -EAGAIN && always_refuses_nowait(slot->fd))
			bgv_chunk_read_part(chunk, 0, chunk->count, BGV_READ_DIRECT);
		else
			finish_part(slot, 0, chunk->count, result);
		close(slot->fd);
	}
	taken++;
	return &slot->read;
}

/* Empties the pipeline, after an error too. */
void
bgv_pipeline_discard(void)
{
	while (part_request.in_kernel)
		reap();
	for (; taken < added; taken++)
	{
		while (slot_at(taken)->request.in_kernel)
			reap();
		if (slot_at(taken)->fd >= 0)
			close(slot_at(taken)->fd);
	}
	submitted = added;
}
