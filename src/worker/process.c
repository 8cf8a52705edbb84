/*
 * process.c
 *	  Starts bgverify's processes.  There are five roles:
 *
 *	  sweeper   always there; schedules passes, and is their first reader
 *	  reporter  always there; saves the state, and sends alerts
 *	  healer    there if the settings need it; repairs, and waits for peers
 *	  reader    a further reader, for the length of a pass
 *	  visitor   does one job in one database, and leaves
 *
 * Only visitors connect to a database, so only they can be in anyone's way.
 */
#include "postgres.h"

#include "catalog/pg_authid_d.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "compat.h"
#include "wait.h"
#include "worker/process.h"

#define RESTART_SECONDS 2

static BackgroundWorker
describe(const char *role)
{
	BackgroundWorker worker = {
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = RESTART_SECONDS,
		.bgw_library_name = "bgverify",
	};

	snprintf(worker.bgw_function_name, BGW_MAXLEN, "bgv_%s_main", role);
	snprintf(worker.bgw_name, BGW_MAXLEN, "bgverify %s", role);
	strlcpy(worker.bgw_type, worker.bgw_name, BGW_MAXLEN);
	return worker;
}

void
bgv_process_register(const char *role)
{
	BackgroundWorker worker = describe(role);

	RegisterBackgroundWorker(&worker);
}

/* Returns NULL if no worker slot is free.  The caller frees the handle. */
BackgroundWorkerHandle *
bgv_process_launch(const char *role, const void *orders, size_t size)
{
	BackgroundWorker worker = describe(role);
	MemoryContext callers_memory = MemoryContextSwitchTo(TopMemoryContext);
	BackgroundWorkerHandle *handle = NULL;

	Assert(size <= BGW_EXTRALEN);
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, orders, size);
	(void) RegisterDynamicBackgroundWorker(&worker, &handle);
	MemoryContextSwitchTo(callers_memory);
	return handle;
}

bool
bgv_process_has_ended(BackgroundWorkerHandle *handle)
{
	pid_t pid;

	return GetBackgroundWorkerPid(handle, &pid) == BGWH_STOPPED;
}

/* die() exits with 1, so the postmaster starts a permanent worker again. */
void
bgv_process_begin(void)
{
	bgv_in_worker = true;
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
}

/* Passes on the error at hand, if it is of this level or above. */
static void
pass_on_error(BgvLastWords last_words, int level)
{
	MemoryContext callers_memory = MemoryContextSwitchTo(TopMemoryContext);
	ErrorData *error = CopyErrorData();

	if (error->elevel >= level)
		last_words(error);
	FreeErrorData(error);
	MemoryContextSwitchTo(callers_memory);
}

/* An error in a critical section is the server's business alone. */
static void
watch_fatal_errors(void *last_words)
{
	if (CritSectionCount == 0 && !proc_exit_inprogress)
		pass_on_error(*(BgvLastWords *) last_words, FATAL);
}

/*
 * Runs all that a process does.  The log's hook would miss the errors that
 * log_min_messages hides, but the server asks for the context of every one.
 */
void
bgv_process_run(void (*work)(void), BgvLastWords last_words)
{
	ErrorContextCallback watcher = {error_context_stack, watch_fatal_errors,
									&last_words};

	PG_TRY();
	{
		error_context_stack = &watcher;
		work();
	}
	PG_CATCH();
	{
		/* The process is ending, and must not be told so a second time. */
		HOLD_INTERRUPTS();
		pass_on_error(last_words, ERROR);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* No setting of the server's, a database's or a role's may change these. */
static void
pin_settings(void)
{
	static const char *const pinned[][2] = {
		{"search_path", "pg_catalog, pg_temp"},
		{"lock_timeout", "50ms"},
		{"statement_timeout", "0"},
		{"transaction_timeout", "0"},
		{"post_auth_delay", "0"},
		{"synchronous_commit", "local"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"zero_damaged_pages", "off"},
		{"ignore_checksum_failure", "off"},
		{"ignore_system_indexes", "off"},
		{"exit_on_error", "off"},
		{"quote_all_identifiers", "off"},
		{"max_parallel_workers_per_gather", "0"},
		{"jit", "off"},

		/* Any other may lack a conversion, which fails the connection. */
		{"client_encoding", "SQL_ASCII"},

		/* History tables can grow much faster than their statistics. */
		{"enable_seqscan", "off"},
	};

	for (size_t i = 0; i < lengthof(pinned); i++)
	{
		if (GetConfigOption(pinned[i][0], true, false) != NULL)
			SetConfigOption(pinned[i][0], pinned[i][1], PGC_SU_BACKEND,
							PGC_S_OVERRIDE);
	}
}

/* With InvalidOid, only shows the process in pg_stat_activity. */
void
bgv_process_connect(Oid database)
{
	pin_settings();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);

	/* These two cannot be pinned beforehand, as a name takes the catalogs. */
	SetSessionAuthorization(BOOTSTRAP_SUPERUSERID, true);
	SetConfigOption("role", "none", PGC_SUSET, PGC_S_OVERRIDE);
	MemoryContextSwitchTo(AllocSetContextCreate(TopMemoryContext, "bgverify",
												ALLOCSET_DEFAULT_SIZES));
}
