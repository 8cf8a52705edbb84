/*
 * async.c
 *	  Kernel asynchronous reads.  Runs in readers, and in a session that calls
 *	  verify_relation().
 *
 * A plain direct read holds the file's inode lock while it waits, and first
 * writes back the dirty cached pages in its range.  With RWF_NOWAIT these do
 * neither: they answer EAGAIN.
 *
 * A process keeps its context, as destroying one takes tens of milliseconds.
 */
#include "postgres.h"

#include <sys/uio.h>

#include "miscadmin.h"
#include "pgstat.h"

#include "io/async.h"
#include "io/fscall.h"
#include "wait.h"

#define MAX_REQUESTS (BGV_MAX_READS + BGV_CHUNK_PAGES)

static io_context_t context;
static struct iocb *queue[MAX_REQUESTS];
static int queued;
static int in_kernel;
static double latest_read_ms;

bool
bgv_async_is_available(void)
{
	return context != NULL || io_setup(MAX_REQUESTS, &context) == 0;
}

void
bgv_async_queue(BgvRequest *request, int fd, const BgvChunk *chunk, int start,
				int count)
{
	*request =
		(BgvRequest){.path = chunk->path, .start = start, .count = count};
	io_prep_pread(&request->control, fd, bgv_nth_page(chunk->pages, start),
				  (size_t) count * BLCKSZ, bgv_chunk_offset(chunk, start));
	request->control.aio_rw_flags = RWF_NOWAIT;
	queue[queued++] = &request->control;
}

/* The kernel joins adjacent reads of one call, and tells the device once. */
static void
submit_queued(void *unused)
{
	double now = bgv_clock_ms();

	for (int i = 0; i < queued;)
	{
		int accepted = io_submit(context, queued - i, queue + i);

		in_kernel += Max(accepted, 0);
		for (int end = i + Max(accepted, 1); i < end; i++)
		{
			BgvRequest *request = (BgvRequest *) queue[i];

			request->in_kernel = accepted > 0;
			request->result = accepted;
			request->submitted_ms = request->completed_ms = now;
		}
	}
	queued = 0;
}

/* Some filesystems wait here, although they are asked not to. */
void
bgv_async_submit(void)
{
	if (queued > 0)
		bgv_fs_call(((BgvRequest *) queue[0])->path, submit_queued, NULL);
}

/* Takes in completions, waiting briefly for the first. */
static void
reap(void)
{
	struct io_event events[MAX_REQUESTS];
	struct timespec timeout = {.tv_nsec = 100L * 1000 * 1000};
	int count;
	double now;

	pgstat_report_wait_start(bgv_wait_event(BGV_WAIT_READ));
	count = io_getevents(context, 1, lengthof(events), events, &timeout);
	pgstat_report_wait_end();
	now = bgv_clock_ms();
	for (int i = 0; i < count; i++)
	{
		BgvRequest *request = (BgvRequest *) events[i].obj;

		request->in_kernel = false;
		request->result = (long) events[i].res;
		request->completed_ms = now;
		in_kernel--;
		if (request->result > 0)
			latest_read_ms = now - request->submitted_ms;
	}
}

static void
await_request(void *request)
{
	while (((const BgvRequest *) request)->in_kernel)
	{
		CHECK_FOR_INTERRUPTS();
		reap();
	}
}

void
bgv_async_await(BgvRequest *request)
{
	if (request->in_kernel)
		bgv_fs_watch(request->path, await_request, request);
}

/* Waits for all reads.  Returns how long the last since the last call took. */
double
bgv_async_await_all(void)
{
	double read_ms;

	while (in_kernel > 0)
	{
		CHECK_FOR_INTERRUPTS();
		reap();
	}
	read_ms = latest_read_ms;
	latest_read_ms = 0;
	return read_ms;
}

/* Afterwards the kernel holds no request and no buffer. */
void
bgv_async_discard(void)
{
	queued = 0;
	while (in_kernel > 0)
		reap();
}
