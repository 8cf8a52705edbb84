/*
 * clusterfiles.c
 *	  Confirms and records the faults of files that belong to no relation.  Runs
 *	  in the sweeper.
 *
 * These files are rewritten and removed without a lock that could be held
 * across I/O.  So the whole look is repeated, from a fresh list of databases,
 * and only a fault that shows identically three times in a row is reported.
 */
#include "postgres.h"

#include <unistd.h>

#include "db/databases.h"
#include "io/ownfile.h"
#include "judge/clusterfiles.h"
#include "judge/look.h"
#include "state/store.h"
#include "wait.h"

#define IDENTICAL_LOOKS 3
#define MAX_LOOKS 10
#define PAUSE_BETWEEN_LOOKS_MS 200

void
bgv_report_directory(Oid database, const char *path, int error)
{
	bgv_store_record(bgv_look_fault(
		&(BgvLook){0}, BGV_KIND_READ_ERROR, database, path,
		psprintf("could not read the directory: %s", strerror(error))));
}

static BgvLook
look_once(void)
{
	BgvLook look = {0};
	const CheckPoint *checkpoint;

	bgv_databases_refresh();
	bgv_look_at_directories(&look);
	bgv_look_at_server_state(&look);
	checkpoint = bgv_look_at_control_files(&look);
	if (!bgv_databases.current)
		look.omission = "pg_database cannot be read";
	else if (checkpoint == NULL)
		look.omission =
			"pg_xact and pg_multixact could not be checked without pg_control";
	else
		bgv_look_at_commit_logs(&look, checkpoint);
	return look;
}

/* Its place among the look's faults, or -1. */
static int
find_fault(const BgvLook *look, const BgvFinding *fault)
{
	ListCell *cell;

	foreach(cell, look->faults)
	{
		const BgvFinding *other = lfirst(cell);

		if (strcmp(fault->path, other->path) == 0 &&
			strcmp(fault->detail, other->detail) == 0)
			return foreach_current_index(cell);
	}
	return -1;
}

/* For each fault of the later look: in how many looks in a row has it shown? */
static List *
count_repeats(const BgvLook *earlier, const List *counts, const BgvLook *later)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, later->faults)
	{
		int place = find_fault(earlier, lfirst(cell));

		result = lappend_int(result,
							 place < 0 ? 1 : list_nth_int(counts, place) + 1);
	}
	return result;
}

/* A fault that has not yet shown often enough, or NULL. */
static const BgvFinding *
undecided_fault(const BgvLook *look, const List *counts)
{
	for (int i = 0; i < list_length(counts); i++)
	{
		if (list_nth_int(counts, i) < IDENTICAL_LOOKS)
			return list_nth(look->faults, i);
	}
	return NULL;
}

/* Returns NULL, or which check could not be made. */
const char *
bgv_check_cluster_files(void)
{
	BgvLook look = {0};
	List *counts = NIL;
	const BgvFinding *undecided;

	for (int looks = 1;; looks++)
	{
		BgvLook later = look_once();

		counts = count_repeats(&look, counts, &later);
		look = later;
		undecided = undecided_fault(&look, counts);
		if (looks == MAX_LOOKS ||
			(undecided == NULL &&
			 (look.omission == NULL || looks >= IDENTICAL_LOOKS)))
			break;
		bgv_wait_fully(BGV_WAIT_RETRY, PAUSE_BETWEEN_LOOKS_MS);
	}
	for (int i = 0; i < list_length(counts); i++)
	{
		if (list_nth_int(counts, i) >= IDENTICAL_LOOKS)
			bgv_store_record(list_nth(look.faults, i));
	}
	return undecided != NULL
			   ? psprintf("file \"%s\" kept changing", undecided->path)
			   : look.omission;
}

/*
 * A commit log that was filled with zeros has the right size, and no status.
 * Later pages may be zero rightly, as after pg_resetwal.
 */
static bool
begins_with_zeros(const char *path)
{
	static const PGAlignedBlock zeros;
	StringInfoData contents;
	bool found;

	(void) bgv_read_file(path, BLCKSZ, &contents);
	found =
		contents.len < BLCKSZ || memcmp(contents.data, zeros.data, BLCKSZ) == 0;
	pfree(contents.data);
	return found;
}

/* For a finding whose fault no longer shows. */
static bool
may_hide_loss(const BgvFinding *finding)
{
	bool exists = access(finding->path, F_OK) == 0;

	if (finding->kind == BGV_KIND_COMMIT_LOG)
		return exists && begins_with_zeros(finding->path);

	/* A start forgets a slot or a prepared transaction that has no file. */
	return finding->kind == BGV_KIND_CLUSTER_FILE &&
		   finding->severity == BGV_ERROR &&
		   !OidIsValid(finding->fork.database) && !exists &&
		   (finding->sighting == 0 || finding->fate != BGV_FATE_ON_DISK);
}

/* Every check that began at "since" was made.  Closes what is mended. */
void
bgv_close_mended_cluster_files(BgvSighting since)
{
	BgvFinding finding;
	int cursor = 0;

	while (bgv_store_next_open(&cursor, &finding))
	{
		if (finding.source != BGV_SOURCE_CLUSTER || finding.sighting > since)
			continue;
		if (!may_hide_loss(&finding))
			bgv_store_close(&finding, BGV_CLOSED_VERIFIED);
		else if (finding.fate == BGV_FATE_ON_DISK)
		{
			finding.fate = BGV_FATE_WRITTEN_OVER;
			bgv_store_update(&finding);
		}
	}
}
