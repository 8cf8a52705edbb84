/*
 * chunk.c
 *	  Synchronous reads of relation files.  Used by every process.
 *
 * Each read opens the file by its path and closes it again, so nothing stays
 * open on a dropped file.  Files are opened read-only and never synced: an
 * fsync here could swallow an error that the checkpointer must see.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "io/chunk.h"
#include "io/fscall.h"
#include "io/oscache.h"
#include "wait.h"

/* Linux 6.14 and later: the read leaves nothing new in the OS cache. */
#ifndef RWF_DONTCACHE
#define RWF_DONTCACHE 0x80
#endif

void
bgv_chunk_init(BgvChunk *chunk, const BgvFork *fork, BlockNumber first,
			   int count, char *pages)
{
	*chunk = (BgvChunk){.fork = *fork, .first = first, .count = count};
	chunk->pages = pages;
	bgv_segment_path(fork, first / RELSEG_SIZE, chunk->path);
}

/* How many blocks from first to last fit in one chunk. */
int
bgv_chunk_limit(BlockNumber first, BlockNumber last)
{
	BlockNumber left_in_segment = RELSEG_SIZE - first % RELSEG_SIZE;

	return (int) Min(Min(last - first + 1, left_in_segment), BGV_CHUNK_PAGES);
}

/* Room for pages, fit for direct I/O, in the current memory context. */
char *
bgv_chunk_buffer(int pages)
{
	char *memory = palloc((size_t) pages * BLCKSZ + BGV_IO_ALIGN);

	return memory + (TYPEALIGN(BGV_IO_ALIGN, memory) - (uintptr_t) memory);
}

/* Fit for bgv_fs_call(). */
int
bgv_chunk_open(const BgvChunk *chunk, BgvReadMode mode)
{
	return bgv_fs_open(chunk->path,
					   O_RDONLY | (mode == BGV_READ_DIRECT ? O_DIRECT : 0));
}

static BgvPageState
state_after_error(BgvChunk *chunk, int error)
{
	if (error == ENOENT)
		return BGV_PAGE_ABSENT;
	if (error == EMFILE || error == ENFILE || error == ENOMEM ||
		error == EINTR || error == EAGAIN)
		return BGV_PAGE_UNREAD;
	chunk->error = error;
	return BGV_PAGE_UNREADABLE;
}

static ssize_t
read_pages(int fd, int flags, BgvChunk *chunk, int start, int count)
{
	struct iovec room = {bgv_nth_page(chunk->pages, start),
						 (size_t) count * BLCKSZ};
	ssize_t bytes;

	pgstat_report_wait_start(bgv_wait_event(BGV_WAIT_READ));
	bytes = preadv2(fd, &room, 1, bgv_chunk_offset(chunk, start), flags);
	pgstat_report_wait_end();
	return bytes;
}

/*
 * An unreadable block can show as a short read with no error, so only the
 * file's size tells it from the end of the file.
 */
static BgvPageState
read_lone_page(int fd, int flags, BgvChunk *chunk, int page)
{
	struct stat status;
	ssize_t bytes;

	/* On a failing disk each of these can take seconds. */
	if (ProcDiePending || QueryCancelPending || ProcSignalBarrierPending)
		return BGV_PAGE_UNREAD;
	bgv_fs_move_on(chunk->path);
	bytes = read_pages(fd, flags, chunk, page, 1);
	if (bytes == BLCKSZ)
		return BGV_PAGE_SOUND;
	if (bytes < 0 || fstat(fd, &status) != 0)
		return state_after_error(chunk, errno);
	return status.st_size < bgv_chunk_offset(chunk, page + 1)
			   ? BGV_PAGE_ABSENT
			   : BGV_PAGE_UNREADABLE;
}

/* Returns false, having read nothing, if the file allows no direct read. */
static bool
try_part(BgvChunk *chunk, int start, int count, BgvReadMode mode)
{
	int fd = bgv_chunk_open(chunk, mode);
	int flags = mode == BGV_READ_CACHED ? RWF_DONTCACHE : 0;
	BgvResidency residency = {0};
	ssize_t bytes;

	if (fd < 0 && bgv_is_unsupported(errno) && mode == BGV_READ_DIRECT)
		return false;
	if (fd < 0)
	{
		BgvPageState state = state_after_error(chunk, errno);

		for (int i = 0; i < count; i++)
			chunk->states[start + i] = state;
		return true;
	}

	/* No read-ahead: it would cache pages that nobody evicts. */
	if (mode == BGV_READ_CACHED)
		(void) posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	bytes = read_pages(fd, flags, chunk, start, count);
	if (bytes < 0 && bgv_is_unsupported(errno))
	{
		if (mode == BGV_READ_DIRECT)
		{
			close(fd);
			return false;
		}
		flags = 0;
		bgv_residency_get(fd, bgv_chunk_offset(chunk, start),
						  (size_t) count * BLCKSZ, &residency);
		bytes = read_pages(fd, flags, chunk, start, count);
	}
	for (int i = 0; i < count; i++)
	{
		BgvPageState state = i < bytes / BLCKSZ
								 ? BGV_PAGE_SOUND
								 : read_lone_page(fd, flags, chunk, start + i);

		chunk->states[start + i] = state;
		chunk->from_cache += mode == BGV_READ_CACHED && state == BGV_PAGE_SOUND;
	}
	bgv_residency_restore(fd, &residency);
	close(fd);
	return true;
}

typedef struct Part
{
	BgvChunk *chunk;
	int start;
	int count;
	BgvReadMode mode;
} Part;

static void
read_part(void *argument)
{
	const Part *part = argument;

	if (try_part(part->chunk, part->start, part->count, part->mode))
		return;
	part->chunk->direct_refused = true;
	(void) try_part(part->chunk, part->start, part->count, BGV_READ_CACHED);
}

/*
 * Reads some of a chunk's pages, and sets their states.  The pages must not be
 * in a transaction's memory; see bgv_fs_call().
 */
void
bgv_chunk_read_part(BgvChunk *chunk, int start, int count, BgvReadMode mode)
{
	bgv_fs_call(chunk->path, read_part, &(Part){chunk, start, count, mode});
}

/* Reads and judges one page, into any buffer. */
BgvPageState
bgv_read_page(const BgvFork *fork, BlockNumber block, BgvReadMode mode,
			  char *page)
{
	static char aligned[BLCKSZ] pg_attribute_aligned(BGV_IO_ALIGN);
	BgvChunk chunk;

	bgv_chunk_init(&chunk, fork, block, 1, aligned);
	bgv_chunk_read_part(&chunk, 0, 1, mode);
	bgv_judge_pages(aligned, block, 1, DataChecksumsEnabled(),
					BGV_LAYOUT_UNKNOWN, chunk.states);
	memcpy(page, aligned, BLCKSZ);
	return chunk.states[0];
}

static void
look_in_cache(void *argument)
{
	BgvChunk *chunk = argument;
	BgvResidency residency;
	int fd = bgv_chunk_open(chunk, BGV_READ_CACHED);

	if (fd < 0)
		return;
	bgv_residency_get(fd, bgv_chunk_offset(chunk, 0), BLCKSZ, &residency);
	close(fd);
	chunk->from_cache = bgv_residency_is_whole(&residency);
}

bool
bgv_page_is_cached(const BgvFork *fork, BlockNumber block)
{
	BgvChunk chunk;

	bgv_chunk_init(&chunk, fork, block, 1, NULL);
	bgv_fs_call(chunk.path, look_in_cache, &chunk);
	return chunk.from_cache > 0;
}
