/*
 * crashes.c
 *	  Deep checks hand stored values to types' functions and to users' code.
 *	  If that crashes the server, it must not do so in every round.  Runs in a
 *	  visitor or a session, in the postmaster, and in the sweeper.
 *
 * The relation being checked is noted in shared memory.  The note counts once
 * the process faults, and all the while that users' code runs, as that can
 * also get a process killed.  A process that is told to quit takes its note
 * back, so one that the postmaster finds belongs to the process that crashed.
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "catalog/pg_class_d.h"

#include "compat.h"
#include "io/ownfile.h"
#include "io/seal.h"
#include "state/changes.h"
#include "state/store.h"
#include "deep/crashes.h"
#include "deep/table.h"
#include "text.h"
#include "wait.h"

#define CRASH_PATH BGV_DIRECTORY "/crashed"
#define MAX_CHECKS 16

static const BgvFileFormat crash_format = {0x43564742 /* "BGVC" */, 1};

typedef struct Culprit
{
	BgvFork fork;
	BgvNames names;
} Culprit;

typedef struct Note
{
	pg_atomic_flag is_taken;
	volatile sig_atomic_t counts;
	Culprit culprit;
} Note;

static const int signals[] = {SIGQUIT, SIGSEGV, SIGBUS, SIGILL, SIGABRT};

static Note *notes;
static Note *volatile my_note;
static const BgvSubject *noted;
static volatile sig_atomic_t in_step;
static struct sigaction usual_actions[lengthof(signals)];

static void
save_notes(int code, Datum unused)
{
	StringInfoData bytes;

	if (IsUnderPostmaster)
		return;
	initStringInfo(&bytes);
	for (int i = 0; i < MAX_CHECKS; i++)
	{
		if (notes[i].counts)
			appendBinaryStringInfo(&bytes, (char *) &notes[i].culprit,
								   sizeof(Culprit));
	}
	if (bytes.len > 0)
	{
		bgv_seal(&bytes, crash_format);
		(void) bgv_replace_file(CRASH_PATH, bytes.data, bytes.len);
	}
	pfree(bytes.data);
}

static void
attach(void *memory, LWLock *lock)
{
	notes = memory;
	for (int i = 0; i < MAX_CHECKS; i++)
		pg_atomic_init_flag(&notes[i].is_taken);
	on_shmem_exit(save_notes, 0);
}

const BgvSharedArea bgv_crashes_area = {
	"bgverify deep checks", MAX_CHECKS * sizeof(Note), .attach = attach};

#define COPY_UNTRUSTED(target, source)                                         \
	BGV_PRINT_TEXT(target, "%.*s", (int) sizeof(source) - 1, source)

/* The crash may have scribbled on the note before it got its CRC. */
static void
report(const Culprit *culprit)
{
	const BgvNames *names = &culprit->names;
	BgvFork fork = bgv_other_fork(&culprit->fork, MAIN_FORKNUM);
	bool is_index = names->relkind == RELKIND_INDEX;
	BgvFinding finding;

	bgv_finding_init(&finding, is_index ? BGV_KIND_INDEX : BGV_KIND_HEAP,
					 BGV_SOURCE_CRASH, &fork, InvalidBlockNumber,
					 InvalidBlockNumber);
	finding.names.relid = names->relid;
	finding.names.relkind = is_index ? RELKIND_INDEX : RELKIND_RELATION;
	COPY_UNTRUSTED(finding.names.datname, names->datname);
	COPY_UNTRUSTED(finding.names.relation, names->relation);
	COPY_UNTRUSTED(finding.names.table_name, names->table_name);
	BGV_COPY_TEXT(
		finding.detail,
		"a process crashed while checking this relation, so deep checks leave it out until it is rewritten");
	if (OidIsValid(fork.number))
		bgv_store_record(&finding);
}

/* The sweeper calls this before it starts any check. */
void
bgv_report_crashes(void)
{
	StringInfoData bytes;
	int error = bgv_read_file(
		CRASH_PATH, MAX_CHECKS * sizeof(Culprit) + BGV_SEAL_SIZE, &bytes);

	if (error == ENOENT)
		return;
	if (error == 0 && bgv_unseal(&bytes, crash_format))
	{
		for (size_t i = 0; i < bytes.len / sizeof(Culprit); i++)
			report((Culprit *) bytes.data + i);
		bgv_await_reporter(false);
	}
	else
		ereport(WARNING, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("bgverify ignores its damaged file \"%s\"", CRASH_PATH));
	unlink(CRASH_PATH);
}

static void
restore_actions(void)
{
	for (size_t i = 0; i < lengthof(signals); i++)
		sigaction(signals[i], &usual_actions[i], NULL);
}

/* The signal is blocked in here, and takes its usual course on return. */
static void
handle_signal(int signal)
{
	if (my_note != NULL)
		my_note->counts = in_step && signal != SIGQUIT;
	restore_actions();
	(void) raise(signal);
}

static void
end_at_exit(int code, Datum unused)
{
	bgv_crash_watch_end();
}

/* Must be followed by bgv_crash_watch_end(), after an error too. */
void
bgv_crash_watch_begin(void)
{
	static bool registered;
	struct sigaction action = {.sa_handler = handle_signal};

	if (my_note != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a deep check cannot start another"));
	if (!registered)
		on_shmem_exit(end_at_exit, 0);
	registered = true;
	for (int i = 0; i < MAX_CHECKS && my_note == NULL; i++)
	{
		/* The first is kept for rounds. */
		if ((i > 0 || bgv_in_worker) &&
			pg_atomic_test_set_flag(&notes[i].is_taken))
			my_note = &notes[i];
	}
	if (my_note == NULL)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("more than %d deep checks are running", MAX_CHECKS - 1));
	for (size_t i = 0; i < lengthof(signals); i++)
		sigaction(signals[i], &action, &usual_actions[i]);
}

/* With NULL, the step has ended. */
void
bgv_crash_blame(const BgvSubject *subject)
{
	my_note->counts = in_step = false;
	if (subject != NULL && subject != noted)
		my_note->culprit = (Culprit){subject->file.fork, subject->names};
	noted = subject;
	pg_compiler_barrier();
	in_step = subject != NULL;
	my_note->counts = subject != NULL && subject->runs_users_code;
}

void
bgv_crash_watch_end(void)
{
	Note *note = my_note;

	if (note == NULL)
		return;
	bgv_crash_blame(NULL);
	restore_actions();
	my_note = NULL;
	pg_atomic_clear_flag(&note->is_taken);
}
