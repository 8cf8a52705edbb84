/*
 * pipeline.c
 *	  Keeps several reads in flight, in one circular buffer.  Runs in readers,
 *	  and in a session that calls verify_relation().  A process has one
 *	  pipeline.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "io/fscall.h"
#include "io/pipeline.h"
#include "io/reissue.h"
#include "wait.h"

/* Reads in flight: this many full chunks, or BGV_MAX_READS of small files. */
#ifndef BGV_QUEUE_DEPTH
#define BGV_QUEUE_DEPTH 4
#endif
#define ARENA_PAGES (BGV_QUEUE_DEPTH * BGV_CHUNK_PAGES)
#define SMALL_READ_PAGES 8
#define HUGE_PAGE_BYTES ((size_t) 2 * 1024 * 1024)

typedef struct Slot
{
	BgvRead read;
	BgvRequest request;
	bool direct; /* an asynchronous read is to be tried */
	int fd;		 /* -1 if the read is not asynchronous */
	int arena_page;
} Slot;

static Slot slots[BGV_MAX_READS];

/* The files of reads that were taken, which are closed together. */
static struct
{
	int count;
	int fds[BGV_MAX_READS];
	char path[BGV_PATH_SIZE]; /* of the first, or of one in a tablespace */
} used;

/* Running counts, so that taken <= started <= added. */

static uint64 taken;
static uint64 started;
static uint64 added;

static Slot *
slot_at(uint64 count)
{
	return &slots[count % BGV_MAX_READS];
}

/*
 * Huge pages halve the kernel's work of pinning the buffer for a large read.
 * But the first touch of one takes longer than all of a small check, so small
 * reads use the same places in a twin of the arena.
 */
static char *
arena_for(int count)
{
	static char *arenas[2];
	size_t bytes = TYPEALIGN(HUGE_PAGE_BYTES, (size_t) ARENA_PAGES * BLCKSZ);
	bool large = count > SMALL_READ_PAGES;

	if (arenas[large] != NULL)
		return arenas[large];
	arenas[large] = aligned_alloc(HUGE_PAGE_BYTES, bytes);
	if (arenas[large] == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	(void) madvise(arenas[large], bytes,
				   large ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return arenas[large];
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
	return added - taken <= BGV_MAX_READS / 2;
}

/* Cached reads are synchronous, and fastest in one buffer that stays hot. */
bool
bgv_pipeline_has_room(void)
{
	if (bgv_settings.read_mode == BGV_READ_CACHED)
		return taken == added;
	return added - taken < BGV_MAX_READS && free_arena_page() >= 0;
}

void
bgv_pipeline_add(const BgvFork *fork, BlockNumber first, int count, int file)
{
	Slot *slot = slot_at(added);

	slot->arena_page = free_arena_page();
	slot->read.file = file;
	slot->fd = -1;
	bgv_chunk_init(&slot->read.chunk, fork, first, count,
				   bgv_nth_page(arena_for(count), slot->arena_page));
	slot->direct =
		bgv_settings.read_mode == BGV_READ_DIRECT && bgv_async_is_available();
	slot->read.chunk.direct_refused =
		bgv_settings.read_mode == BGV_READ_DIRECT && !slot->direct;
	added++;
}

const BgvRead *
bgv_pipeline_oldest(void)
{
	return taken < added ? &slot_at(taken)->read : NULL;
}

static void
close_used(void *unused)
{
	while (used.count > 0)
		close(used.fds[--used.count]);
}

static void
close_used_files(void)
{
	if (used.count > 0)
		bgv_fs_call(used.path, close_used, NULL);
}

static void
start_added(void *unused)
{
	for (; started < added; started++)
	{
		Slot *slot = slot_at(started);
		BgvChunk *chunk = &slot->read.chunk;

		if (!slot->direct)
			continue;
		bgv_fs_move_on(chunk->path);
		slot->fd = bgv_chunk_open(chunk, BGV_READ_DIRECT);
		chunk->direct_refused = slot->fd < 0 && bgv_is_unsupported(errno);
		if (slot->fd >= 0)
			bgv_async_queue(&slot->request, slot->fd, chunk, 0, chunk->count);
	}
	bgv_async_submit();
}

/* A call in a tablespace has a price, so one opens and submits for them all. */
static void
start_reads(void)
{
	const char *path = NULL;

	for (uint64 i = started; i < added; i++)
	{
		if (slot_at(i)->direct && (path == NULL || !bgv_is_in_tablespace(path)))
			path = slot_at(i)->read.chunk.path;
	}
	if (path != NULL)
	{
		close_used_files();
		bgv_fs_call(path, start_added, NULL);
	}
	started = added;
}

static void
note_used(const Slot *slot)
{
	if (used.count == 0 || !bgv_is_in_tablespace(used.path))
		strlcpy(used.path, slot->read.chunk.path, sizeof(used.path));
	used.fds[used.count++] = slot->fd;
}

/* Completes the oldest read, which stays valid until another is added. */
BgvRead *
bgv_pipeline_take(void)
{
	Slot *slot = slot_at(taken);
	BgvChunk *chunk = &slot->read.chunk;

	start_reads();
	if (slot->fd < 0)
	{
		double began = bgv_clock_ms();

		bgv_chunk_read_part(chunk, 0, chunk->count,
							chunk->direct_refused ? BGV_READ_CACHED
												  : bgv_settings.read_mode);
		slot->read.latency_ms = bgv_clock_ms() - began;
	}
	else
	{
		bgv_async_await(&slot->request);
		slot->read.latency_ms =
			slot->request.result < 0
				? 0
				: slot->request.completed_ms - slot->request.submitted_ms;
		bgv_finish_read(chunk, slot->fd, &slot->request);
		note_used(slot);
	}
	if (++taken == added)
		close_used_files();
	return &slot->read;
}

/* Empties the pipeline, after an error too. */
void
bgv_pipeline_discard(void)
{
	bgv_async_discard();
	close_used_files();
	for (; taken < added; taken++)
	{
		if (slot_at(taken)->fd >= 0)
			note_used(slot_at(taken));
	}
	started = added;
	close_used_files();
}
