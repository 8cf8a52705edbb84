/*
 * bgverify.c
 *	  Hooks the extension into the server.  docs/design.md is the map.
 */
#include "postgres.h"

#include "fmgr.h"
#include "storage/shmem.h"
#include "tcop/utility.h"

#include "compat.h"
#include "db/locks.h"
#include "deep/crashes.h"
#include "io/fscall.h"
#include "remedy/unasked.h"
#include "state/changes.h"
#include "state/evidence.h"
#include "state/outbox.h"
#include "state/recentchecks.h"
#include "state/round.h"
#include "state/statefile.h"
#include "state/strictreads.h"
#include "state/suspects.h"
#include "sweep/throttle.h"
#include "wal/tally.h"
#include "worker/commands.h"
#include "worker/jobs.h"
#include "worker/process.h"

PG_MODULE_MAGIC;

/* clang-format off */
static const BgvSharedArea *const areas[] = {
	&bgv_changes_area,
	&bgv_crashes_area,
	&bgv_evidence_area,
	&bgv_fscall_area,
	&bgv_jobs_area,
	&bgv_notices_area,
	&bgv_outbox_area,
	&bgv_passes_area,
	&bgv_progress_area,
	&bgv_recent_checks_area,
	&bgv_round_area,
	&bgv_repaired_area,
	&bgv_store_area,
	&bgv_strict_reads_area,
	&bgv_suspects_area,
	&bgv_throttle_area,
	&bgv_wal_tally_area,
	&bgv_workers_area,
};
/* clang-format on */

bool bgv_has_shared_memory = false;

extern PGDLLEXPORT void _PG_init(void);

static void (*previous_request_hook)(void);
static shmem_startup_hook_type previous_startup_hook;
static ProcessUtility_hook_type previous_utility_hook;
static object_access_hook_type previous_access_hook;

static void
request_shared_memory(void)
{
	if (previous_request_hook != NULL)
		previous_request_hook();
	for (size_t i = 0; i < lengthof(areas); i++)
		RequestAddinShmemSpace(CACHELINEALIGN(areas[i]->size));
	RequestNamedLWLockTranche("bgverify", lengthof(areas));
}

/* Runs in the postmaster, at its start and again after each crash. */
static void
start_shared_memory(void)
{
	LWLockPadded *locks = GetNamedLWLockTranche("bgverify");

	if (previous_startup_hook != NULL)
		previous_startup_hook();
	for (size_t i = 0; i < lengthof(areas); i++)
	{
		const BgvSharedArea *area = areas[i];
		bool found;
		void *memory = ShmemInitStruct(area->name, area->size, &found);

		memset(memory, 0, area->zeroed != 0 ? area->zeroed : area->size);
		area->attach(memory, &locks[i].lock);
	}
	bgv_has_shared_memory = true;
	bgv_statefile_load();

	/* This needs the clock, which the state file has set. */
	bgv_workers_expect();
}

static void
process_utility(PlannedStmt *statement, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	bool keeps_locks_away = bgv_keep_locks_away(statement->utilityStmt);

	bgv_before_command(statement->utilityStmt);
	(previous_utility_hook ? previous_utility_hook : standard_ProcessUtility)(
		statement, query, read_only_tree, context, parameters, environment,
		destination, completion);
	if (keeps_locks_away)
		bgv_allow_locks();
}

static void
object_access(ObjectAccessType access, Oid catalog, Oid object, int column,
			  void *argument)
{
	if (previous_access_hook != NULL)
		previous_access_hook(access, catalog, object, column, argument);
	bgv_on_object_access(access, catalog, object);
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
	previous_access_hook = object_access_hook;
	object_access_hook = object_access;
	bgv_process_register("sweeper");
	bgv_process_register("reporter");
}
