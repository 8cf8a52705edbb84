/*
 * reissue.c
 *	  Issues again, in parts, a read that the kernel has refused, so that only
 *	  pages that are about to be overwritten anyway come from the OS cache.
 *	  Runs wherever the pipeline does.
 *
 * EAGAIN means a dirty page in the range, or a lock that a writer holds.  Each
 * round asks again for all that is still refused, in one system call: a small
 * read by itself costs an interrupt, and the workload feels those.
 */
#include "postgres.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "utils/timestamp.h"

#include "io/fscall.h"
#include "io/oscache.h"
#include "io/reissue.h"
#include "wait.h"

/* A file that changed this recently has a writer at work. */
#define WRITER_GONE_MS 100
#define REST_PER_READ_TIME 6
#define LONGEST_REST_MS 200

typedef enum Progress
{
	READ,
	DIRTY,
	REFUSED
} Progress;

/* If the kernel does not say what is dirty, ever smaller requests find out. */
static const int round_widths[] = {BGV_CHUNK_PAGES, 16, 1, 1, 1};

static BgvRequest parts[BGV_CHUNK_PAGES];

/* What a refused read needs to know of its file. */
typedef struct Inquiry
{
	int fd;
	bool always_refuses;
	TimestampTz written; /* 0 if unknown */
} Inquiry;

static void
inquire(void *argument)
{
	Inquiry *inquiry = argument;
	struct statfs filesystem;
	struct stat status;

	/* Btrfs answers EAGAIN to every such read that exceeds a memory page. */
	inquiry->always_refuses = fstatfs(inquiry->fd, &filesystem) == 0 &&
							  (uint32) filesystem.f_type == BTRFS_SUPER_MAGIC;
	if (fstat(inquiry->fd, &status) == 0)
		inquiry->written = time_t_to_timestamptz(status.st_mtim.tv_sec) +
						   status.st_mtim.tv_nsec / 1000;
}

static Inquiry
inquire_about(const BgvChunk *chunk, int fd)
{
	Inquiry inquiry = {fd};

	bgv_fs_call(chunk->path, inquire, &inquiry);
	return inquiry;
}

bool
bgv_file_has_writer(const BgvChunk *chunk, int fd)
{
	return !TimestampDifferenceExceeds(inquire_about(chunk, fd).written,
									   GetCurrentTimestamp(), WRITER_GONE_MS);
}

static void
await_all(void *read_ms)
{
	*(double *) read_ms = bgv_async_await_all();
}

/*
 * On some kernels a write waits for every direct read of its file that is in
 * flight, and holds the lock meanwhile.  So after a refusal, a file that is
 * being written is left alone for longer than it was read.
 */
static void
give_way_to_writer(const BgvChunk *chunk, int fd)
{
	double read_ms;

	if (!bgv_file_has_writer(chunk, fd))
		return;
	bgv_fs_watch(chunk->path, await_all, &read_ms);
	bgv_wait_fully(BGV_WAIT_RETRY,
				   Min(read_ms * REST_PER_READ_TIME, LONGEST_REST_MS));
}

static void
take_result(BgvChunk *chunk, const BgvRequest *request, Progress *progress)
{
	long result = request->result;

	for (int i = 0; i < request->count; i++)
		progress[request->start + i] = result == -EAGAIN ? REFUSED : READ;
	if (bgv_is_unsupported((int) -result))
	{
		chunk->direct_refused = true;
		bgv_chunk_read_part(chunk, request->start, request->count,
							BGV_READ_CACHED);
	}
	else if (result != -EAGAIN && result != (long) request->count * BLCKSZ)
		bgv_chunk_read_part(chunk, request->start, request->count,
							BGV_READ_DIRECT);
}

/* Returns false if the kernel does not tell. */
static bool
mark_dirty_pages(const BgvChunk *chunk, int fd, Progress *progress)
{
	BgvDirtiness whole = bgv_dirtiness(fd, bgv_chunk_offset(chunk, 0),
									   (size_t) chunk->count * BLCKSZ);

	for (int i = 0; i < chunk->count && whole == BGV_RANGE_DIRTY; i++)
	{
		if (progress[i] == REFUSED &&
			bgv_dirtiness(fd, bgv_chunk_offset(chunk, i), BLCKSZ) ==
				BGV_RANGE_DIRTY)
			progress[i] = DIRTY;
	}
	return whole != BGV_RANGE_UNKNOWN;
}

/* Moves "start" to the next run of pages at "stage" or worse; counts it. */
static int
next_run(const BgvChunk *chunk, const Progress *progress, Progress stage,
		 int *start)
{
	int end;

	while (*start < chunk->count && progress[*start] < stage)
		++*start;
	for (end = *start; end < chunk->count && progress[end] >= stage;)
		end++;
	return end - *start;
}

/* Returns how many of the requests were answered, or -1 if none was needed. */
static int
ask_again(BgvChunk *chunk, int fd, Progress *progress, int width)
{
	int asked = 0;
	int answered = 0;

	for (int start = 0, count;
		 (count = next_run(chunk, progress, REFUSED, &start)) > 0;
		 start += Min(count, width))
		bgv_async_queue(&parts[asked++], fd, chunk, start, Min(count, width));
	bgv_async_submit();
	for (int i = 0; i < asked; i++)
	{
		bgv_async_await(&parts[i]);
		take_result(chunk, &parts[i], progress);
		answered += parts[i].result != -EAGAIN;
	}
	return asked > 0 ? answered : -1;
}

static void
reissue_refused(BgvChunk *chunk, int fd, Progress *progress)
{
	int pause_ms = 1;

	for (size_t round = 0; round < lengthof(round_widths); round++)
	{
		bool told;
		int answered;

		give_way_to_writer(chunk, fd);
		told = mark_dirty_pages(chunk, fd, progress);
		answered = ask_again(chunk, fd, progress,
							 told ? BGV_CHUNK_PAGES : round_widths[round]);
		if (answered < 0)
			return;

		/* These pages are clean, so only the lock can be in the way. */
		if (told && answered == 0)
		{
			bgv_wait_fully(BGV_WAIT_RETRY, pause_ms);
			pause_ms *= 2;
		}
	}
}

void
bgv_finish_read(BgvChunk *chunk, int fd, const BgvRequest *whole)
{
	Progress progress[BGV_CHUNK_PAGES] = {0};

	take_result(chunk, whole, progress);
	if (whole->result != -EAGAIN)
		return;
	if (inquire_about(chunk, fd).always_refuses)
	{
		bgv_chunk_read_part(chunk, 0, chunk->count, BGV_READ_DIRECT);
		return;
	}
	reissue_refused(chunk, fd, progress);
	for (int start = 0, count;
		 (count = next_run(chunk, progress, DIRTY, &start)) > 0; start += count)
		bgv_chunk_read_part(chunk, start, count, BGV_READ_CACHED);
}
