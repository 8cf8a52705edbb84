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
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"

#include "storage/chunk.h"
#include "wait.h"

/* Which memory pages of a range of a file are in the OS cache. */
typedef struct Residency
{
	off_t start;
	size_t unit;
	size_t count; /* 0 if unknown */
	unsigned char cached[(size_t) BGV_CHUNK_PAGES * BLCKSZ / BGV_IO_ALIGN + 2];
} Residency;

void
bgv_chunk_init(BgvChunk *chunk, const BgvFork *fork, BlockNumber first,
			   int count, char *pages)
{
	*chunk = (BgvChunk){.fork = *fork, .first = first, .count = count};
	chunk->pages = pages;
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

int
bgv_chunk_open(const BgvChunk *chunk, BgvReadMode mode)
{
	char path[BGV_PATH_SIZE];

	bgv_segment_path(&chunk->fork, chunk->first / RELSEG_SIZE, path);
	return BasicOpenFile(path, O_RDONLY | O_CLOEXEC |
								   (mode == BGV_READ_DIRECT ? O_DIRECT : 0));
}

/* The mapping is never touched, so a truncation cannot raise SIGBUS. */
static void
get_residency(int fd, off_t offset, size_t length, Residency *residency)
{
	void *mapping;

	residency->unit = sysconf(_SC_PAGESIZE);
	residency->start = offset - (off_t) (offset % residency->unit);
	residency->count = 0;
	length += offset - residency->start;
	mapping = mmap(NULL, length, PROT_READ, MAP_SHARED, fd, residency->start);
	if (mapping == MAP_FAILED)
		return;
	if (mincore(mapping, length, residency->cached) == 0)
		residency->count = (length + residency->unit - 1) / residency->unit;
	munmap(mapping, length);
}

/* Evicts what was not cached before. */
static void
restore_residency(int fd, const Residency *residency)
{
	for (size_t i = 0; i < residency->count; i++)
	{
		size_t first = i;

		while (i < residency->count && !(residency->cached[i] & 1))
			i++;
		if (i > first)
			(void) posix_fadvise(
				fd, residency->start + (off_t) (first * residency->unit),
				(off_t) ((i - first) * residency->unit), POSIX_FADV_DONTNEED);
	}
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
read_pages(int fd, BgvChunk *chunk, int start, int count)
{
	ssize_t bytes;

	pgstat_report_wait_start(bgv_wait_event(BGV_WAIT_READ));
	bytes = pread(fd, bgv_nth_page(chunk->pages, start),
				  (size_t) count * BLCKSZ, bgv_chunk_offset(chunk, start));
	pgstat_report_wait_end();
	return bytes;
}

/*
 * An unreadable block can show as a short read with no error, so only the
 * file's size tells it from the end of the file.
 */
static BgvPageState
read_lone_page(int fd, BgvChunk *chunk, int page)
{
	struct stat status;
	ssize_t bytes;

	/* On a failing disk each of these can take seconds. */
	if (ProcDiePending || QueryCancelPending || ProcSignalBarrierPending)
		return BGV_PAGE_UNREAD;
	bytes = read_pages(fd, chunk, page, 1);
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
	Residency residency = {0};
	ssize_t bytes;

	if (fd < 0 && errno == EINVAL && mode == BGV_READ_DIRECT)
		return false;
	if (fd < 0)
	{
		BgvPageState state = state_after_error(chunk, errno);

		for (int i = 0; i < count; i++)
			chunk->states[start + i] = state;
		return true;
	}
	if (mode == BGV_READ_CACHED)
	{
		/* No read-ahead: it would cache pages that nobody evicts. */
		(void) posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
		get_residency(fd, bgv_chunk_offset(chunk, start),
					  (size_t) count * BLCKSZ, &residency);
	}
	bytes = read_pages(fd, chunk, start, count);
	if (bytes < 0 && (errno == EINVAL || errno == EOPNOTSUPP) &&
		mode == BGV_READ_DIRECT)
	{
		close(fd);
		return false;
	}
	for (int i = 0; i < count; i++)
	{
		BgvPageState state = i < bytes / BLCKSZ
								 ? BGV_PAGE_SOUND
								 : read_lone_page(fd, chunk, start + i);

		chunk->states[start + i] = state;
		chunk->from_cache += mode == BGV_READ_CACHED && state == BGV_PAGE_SOUND;
	}
	restore_residency(fd, &residency);
	close(fd);
	return true;
}

/* Reads some of a chunk's pages, and sets their states. */
void
bgv_chunk_read_part(BgvChunk *chunk, int start, int count, BgvReadMode mode)
{
	if (try_part(chunk, start, count, mode))
		return;
	chunk->direct_refused = true;
	(void) try_part(chunk, start, count, BGV_READ_CACHED);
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

bool
bgv_page_is_cached(const BgvFork *fork, BlockNumber block)
{
	BgvChunk chunk;
	Residency residency;
	size_t cached = 0;
	int fd;

	bgv_chunk_init(&chunk, fork, block, 1, NULL);
	fd = bgv_chunk_open(&chunk, BGV_READ_CACHED);
	if (fd < 0)
		return false;
	get_residency(fd, bgv_chunk_offset(&chunk, 0), BLCKSZ, &residency);
	close(fd);
	for (size_t i = 0; i < residency.count; i++)
		cached += residency.cached[i] & 1;
	return cached > 0 && cached == residency.count;
}
