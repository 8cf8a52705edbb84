/*
 * fscall.c
 *	  Names the file at which a worker hangs, and keeps the hang from spreading.
 *	  Used by every process; in a session the calls are plain ones.
 *
 * A process that waits for a dead disk or server takes no signal.  DROP
 *DATABASE and its like wait until every process has taken a barrier, so a
 *worker that hangs in one tablespace would stop them in all.  The kernel has no
 *portable way to open or stat a file without waiting.  So a second thread makes
 *a worker's system calls in tablespaces, while the first waits for it and takes
 * barriers.  The second runs none of the server's code, and takes no signal.
 *
 * Elsewhere the calls are direct: if the data directory's own filesystem hangs,
 * those commands hang by themselves.
 */
#include "postgres.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/procsignal.h"

#include "io/fscall.h"
#include "io/relfile.h"
#include "settings.h"
#include "wait.h"

/* The readers, the reporter and the visitors, with some to spare. */
#define MAX_WATCHED (2 * BGV_MAX_READERS)

/* A signal that comes just before the wait is noticed after this long. */
#define POLL_MS 100

/* A worker that is told to end gives a call this long to return. */
#define ABANDON_AFTER_MS 1000

/* What one worker waits for.  Only it writes here, and takes no lock. */
typedef struct Watch
{
	pg_atomic_uint32 taken;
	pg_atomic_uint64 since_ms; /* 0 unless it waits */
	char path[BGV_PATH_SIZE];
} Watch;

static Watch *watches;
static Watch *my_watch;

static struct
{
	bool running;
	int request; /* two eventfds, which also order the threads' memory */
	int reply;
	BgvFsWork work;
	void *argument;
} thread;

static __thread bool in_second_thread;

static void
attach(void *memory, LWLock *lock)
{
	watches = memory;
	for (Watch *watch = watches; watch < watches + MAX_WATCHED; watch++)
	{
		pg_atomic_init_u32(&watch->taken, false);
		pg_atomic_init_u64(&watch->since_ms, 0);
	}
}

const BgvSharedArea bgv_fscall_area = {
	"bgverify filesystem calls", MAX_WATCHED * sizeof(Watch), .attach = attach};

static void
release_watch(int code, Datum unused)
{
	Watch *watch = my_watch;

	my_watch = NULL;
	pg_atomic_write_u64(&watch->since_ms, 0);
	pg_atomic_exchange_u32(&watch->taken, false);
}

static bool
have_watch(void)
{
	if (!bgv_in_worker || proc_exit_inprogress)
		return false;
	for (int i = 0; my_watch == NULL && i < MAX_WATCHED; i++)
	{
		if (pg_atomic_exchange_u32(&watches[i].taken, true))
			continue;
		my_watch = &watches[i];
		my_watch->path[0] = '\0';
		on_shmem_exit(release_watch, 0);
	}
	return my_watch != NULL;
}

/* Within a call: the filesystem has answered, and is now asked about this. */
void
bgv_fs_move_on(const char *path)
{
	Watch *watch = my_watch;

	if (watch == NULL)
		return;
	pg_atomic_write_u64(&watch->since_ms, 0);
	pg_write_barrier();
	strlcpy(watch->path, path, sizeof(watch->path));
	pg_write_barrier();
	if (path[0] != '\0')
		pg_atomic_write_u64(&watch->since_ms, (uint64) bgv_clock_ms());
}

/* Runs any code, and has the path named if that does not return. */
void
bgv_fs_watch(const char *path, BgvFsWork work, void *argument)
{
	char outer[BGV_PATH_SIZE];

	if (!have_watch())
	{
		work(argument);
		return;
	}
	strlcpy(outer, my_watch->path, sizeof(outer));
	bgv_fs_move_on(path);
	PG_TRY();
	{
		work(argument);
	}
	PG_FINALLY();
	{
		bgv_fs_move_on(outer);
	}
	PG_END_TRY();
}

/* Copies the path for which some worker has waited too long, or "". */
void
bgv_fs_find_hung(char *path)
{
	for (Watch *watch = watches; watch < watches + MAX_WATCHED; watch++)
	{
		uint64 since_ms = pg_atomic_read_u64(&watch->since_ms);

		if (since_ms == 0 ||
			bgv_clock_ms() - (double) since_ms < BGV_HUNG_AFTER_SECONDS * 1000)
			continue;
		pg_read_barrier();
		strlcpy(path, watch->path, BGV_PATH_SIZE);
		pg_read_barrier();
		if (pg_atomic_read_u64(&watch->since_ms) == since_ms)
			return;
	}
	path[0] = '\0';
}

static void *
serve_calls(void *unused)
{
	eventfd_t count;

	in_second_thread = true;
	for (;;)
	{
		if (eventfd_read(thread.request, &count) != 0)
			continue;
		thread.work(thread.argument);
		(void) eventfd_write(thread.reply, 1);
	}
	return NULL;
}

static bool
have_thread(void)
{
	sigset_t all;
	sigset_t usual;
	pthread_t id;

	if (thread.running)
		return true;
	thread.request = eventfd(0, EFD_CLOEXEC);
	thread.reply = eventfd(0, EFD_CLOEXEC);

	/* The server's handlers must run in the first thread only. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &usual);
	thread.running = thread.request >= 0 && thread.reply >= 0 &&
					 pthread_create(&id, NULL, serve_calls, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	if (!thread.running)
	{
		close(thread.request);
		close(thread.reply);
	}
	return thread.running;
}

/*
 * A cancellation would unwind the stack that the call is using, so it waits.
 * An exit unwinds nothing, and the kernel then ends the call if it can.
 */
static void
call_in_second_thread(void *unused)
{
	struct pollfd reply = {.fd = thread.reply, .events = POLLIN};
	double started = bgv_clock_ms();
	eventfd_t count;

	(void) eventfd_write(thread.request, 1);
	while (poll(&reply, 1, POLL_MS) <= 0)
	{
		if (!INTERRUPTS_CAN_BE_PROCESSED())
			continue;
		if (ProcSignalBarrierPending)
			ProcessProcSignalBarrier();
		if (ProcDiePending && bgv_clock_ms() - started > ABANDON_AFTER_MS)
			CHECK_FOR_INTERRUPTS();
	}
	(void) eventfd_read(thread.reply, &count);
}

bool
bgv_is_in_tablespace(const char *path)
{
	return strncmp(path, "pg_tblspc/", strlen("pg_tblspc/")) == 0;
}

/*
 * Runs work that makes system calls on this path.  It must not allocate, lock
 * or report errors, must hand errno back in its argument, and must write to no
 * memory that the end of a transaction frees.
 */
void
bgv_fs_call(const char *path, BgvFsWork work, void *argument)
{
	if (in_second_thread)
		work(argument);
	else if (bgv_is_in_tablespace(path) && have_watch() && have_thread())
	{
		/* Its first use of the name allocates, which only this thread may. */
		(void) bgv_wait_event(BGV_WAIT_READ);
		thread.work = work;
		thread.argument = argument;
		bgv_fs_watch(path, call_in_second_thread, NULL);
	}
	else
		bgv_fs_watch(path, work, argument);
}

/* For such work.  Only the first thread may close other files to make room. */
int
bgv_fs_open(const char *path, int flags)
{
	return in_second_thread ? open(path, flags | O_CLOEXEC, 0)
							: BasicOpenFile(path, flags | O_CLOEXEC);
}
