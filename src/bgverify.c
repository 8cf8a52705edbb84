/*
 * bgverify.c
 *	  Hooks the extension into the server.  docs/design.md is the map.
 */
#include "postgres.h"

#include "fmgr.h"
#include "storage/shmem.h"
#include "tcop/utility.h"

#include "compat.h"
#include "state/outbox.h"
#include "state/statefile.h"
#include "state/suspects.h"
#include "deep/watchdog.h"
#include "judge/strictreads.h"
#include "sweep/throttle.h"
#include "worker/commands.h"
#include "worker/process.h"
#include "worker/jobs.h"

PG_MODULE_MAGIC;

/* For the small structures, and the alignment of all. */
#define SPARE_SHARED_BYTES ((Size) 64 * 1024)

enum
{
	NODE_LOCK,
	STORE_LOCK,
	SUSPECTS_LOCK,
	LOCK_COUNT
};

extern PGDLLEXPORT void _PG_init(void);

static void (*previous_request_hook)(void);
static shmem_startup_hook_type previous_startup_hook;
static ProcessUtility_hook_type previous_utility_hook;

static void
request_shared_memory(void)
{
	if (previous_request_hook != NULL)
		previous_request_hook();
	RequestAddinShmemSpace(sizeof(BgvShared) + bgv_store_size() +
						   sizeof(BgvSuspects) + sizeof(BgvOutbox) +
						   SPARE_SHARED_BYTES);
	RequestNamedLWLockTranche("bgverify", LOCK_COUNT);
}

/* Runs in the postmaster, at its start and again after each crash. */
static void
start_shared_memory(void)
{
	LWLockPadded *locks = GetNamedLWLockTranche("bgverify");

	if (previous_startup_hook != NULL)
		previous_startup_hook();
	bgv_shared_init(&locks[NODE_LOCK].lock);
	bgv_store_init(&locks[STORE_LOCK].lock);
	bgv_suspects_init(&locks[SUSPECTS_LOCK].lock);
	bgv_outbox_init();
	bgv_throttle_init();
	bgv_watchdog_init();
	bgv_strict_reads_init();
	bgv_jobs_init();
	bgv_statefile_load();
}

static void
process_utility(PlannedStmt *statement, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	bgv_before_command(statement->utilityStmt);
	(previous_utility_hook ? previous_utility_hook : standard_ProcessUtility)(
		statement, query, read_only_tree, context, parameters, environment,
		destination, completion);
}

void
_PG_init(void)
{
	/* Without the preload, each SQL function says so. */
	if (!process_shared_preload_libraries_in_progress)
		return;
	bgv_settings_define();

	/* pg_upgrade moves files about, and needs the databases to itself. */
	if (IsBinaryUpgrade)
		return;
	BGV_HOOK_SHMEM_REQUEST(previous_request_hook, request_shared_memory);
	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = start_shared_memory;
	previous_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	bgv_process_register("sweeper");
	bgv_process_register("reporter");
}
