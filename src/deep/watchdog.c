/*
 * watchdog.c
 *	  Deep checks run other extensions' code, for long, on pages that may be
 *	  damaged.  Runs in a visitor or a session, and in the postmaster.
 *
 * Giving way: a timer looks at what other processes wait for, and cancels the
 * check if it is the cause.  It runs in a signal handler, so it takes no lock;
 * a stale value can only cancel a check needlessly, or a moment late.
 *
 * Crashes: the relation being checked is noted in shared memory.  A process
 * that is told to quit removes its note, so one that the postmaster finds
 * afterwards belongs to the process that crashed.
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "utils/timeout.h"

#include "compat.h"
#include "deep/watchdog.h"
#include "io/ownfile.h"
#include "io/seal.h"
#include "state/changes.h"
#include "state/store.h"

#define CRASH_PATH BGV_DIRECTORY "/crashed"
#define MAX_CHECKS 8
#define WATCH_INTERVAL_MS 10

static const BgvFileFormat crash_format = {0x43564742 /* "BGVC" */, 0};

typedef struct Note
{
	volatile sig_atomic_t in_use;
	BgvFinding finding;
} Note;

static Note *notes;
static LWLock *notes_lock;
static Note *volatile my_note;
static volatile sig_atomic_t gave_way;
static bool guarding;
static Oid my_table;
static Oid my_toast;
static int watch_timer = -1;
static struct sigaction usual_quit;

static void
save_crash_note(int code, Datum unused)
{
	for (int i = 0; i < MAX_CHECKS && !IsUnderPostmaster; i++)
	{
		StringInfoData bytes;

		if (!notes[i].in_use)
			continue;
		initStringInfo(&bytes);
		appendBinaryStringInfo(&bytes, (char *) &notes[i].finding,
							   sizeof(BgvFinding));
		bgv_seal(&bytes, crash_format);
		(void) bgv_replace_file(CRASH_PATH, bytes.data, bytes.len);
	}
}

static void
attach(void *memory, LWLock *area_lock)
{
	notes = memory;
	notes_lock = area_lock;
	on_shmem_exit(save_crash_note, 0);
}

const BgvSharedArea bgv_watchdog_area = {
	"bgverify deep checks", MAX_CHECKS * sizeof(Note), .attach = attach};

/* The sweeper calls this before it starts any check. */
void
bgv_watchdog_report_crashes(void)
{
	StringInfoData bytes;

	if (bgv_read_file(CRASH_PATH, sizeof(BgvFinding) + BGV_SEAL_SIZE, &bytes) ==
		ENOENT)
		return;
	if (bgv_unseal(&bytes, crash_format) && bytes.len == sizeof(BgvFinding))
	{
		bgv_store_record((BgvFinding *) bytes.data);
		bgv_await_reporter(false);
	}
	unlink(CRASH_PATH);
}

static void
remove_note(int code, Datum unused)
{
	Note *note = my_note;

	my_note = NULL;
	if (note != NULL)
		note->in_use = false;
}

static void
handle_quit(int signal)
{
	remove_note(0, 0);
	usual_quit.sa_handler(signal);
}

static bool
is_my_lock(const LOCKTAG *tag)
{
	const Note *note = my_note;

	/* CREATE INDEX CONCURRENTLY waits so for older snapshots. */
	if (tag->locktag_type == LOCKTAG_VIRTUALTRANSACTION)
		return tag->locktag_field1 == (uint32) BGV_MY_PROC_NUMBER;
	if (tag->locktag_type != LOCKTAG_RELATION || note == NULL ||
		tag->locktag_field1 != note->finding.fork.database)
		return false;
	return tag->locktag_field2 == my_table ||
		   tag->locktag_field2 == note->finding.names.relid ||
		   tag->locktag_field2 == my_toast;
}

static void
watch_for_waiters(void)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount && my_note != NULL; i++)
	{
		volatile PGPROC *process = &ProcGlobal->allProcs[i];
		const LOCK *lock = process->waitLock;
		uint32 event = process->wait_event_info;

		if (event == WAIT_EVENT_RECOVERY_CONFLICT_SNAPSHOT ||
			(lock != NULL && process != MyProc && is_my_lock(&lock->tag)))
		{
			gave_way = true;
			QueryCancelPending = true;
			InterruptPending = true;
			return;
		}
	}
	if (my_note != NULL)
		enable_timeout_after(watch_timer, WATCH_INTERVAL_MS);
}

/* Must be followed by bgv_watchdog_end(), after an error too. */
void
bgv_watchdog_begin(const BgvFinding *if_it_crashes, Oid table, Oid toast)
{
	struct sigaction quit;

	if (watch_timer < 0)
	{
		watch_timer = RegisterTimeout(USER_TIMEOUT, watch_for_waiters);
		before_shmem_exit(remove_note, 0);
	}
	sigaction(SIGQUIT, NULL, &usual_quit);
	quit = usual_quit;
	quit.sa_handler = handle_quit;
	sigaction(SIGQUIT, &quit, NULL);
	guarding = true;

	LWLockAcquire(notes_lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_CHECKS && my_note == NULL; i++)
	{
		if (notes[i].in_use)
			continue;
		notes[i].finding = *if_it_crashes;
		my_note = &notes[i];
		my_note->in_use = true;
	}
	LWLockRelease(notes_lock);
	if (my_note == NULL)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("more than %d deep checks are running", MAX_CHECKS));
	my_table = table;
	my_toast = toast;
	enable_timeout_after(watch_timer, WATCH_INTERVAL_MS);
}

/* Returns true if the check was cancelled to give way. */
bool
bgv_watchdog_end(void)
{
	bool cancelled;

	if (!guarding)
		return false;
	remove_note(0, 0);
	disable_timeout(watch_timer, false);
	sigaction(SIGQUIT, &usual_quit, NULL);
	cancelled = gave_way;
	if (cancelled)
		QueryCancelPending = false;
	guarding = false;
	gave_way = false;
	return cancelled;
}
