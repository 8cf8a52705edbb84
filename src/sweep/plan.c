/*
 * plan.c
 *	  Lays a listing of files out as one run of blocks, joins it with the
 *	  ledger, and writes the next ledger.  The sweeper makes the plan of a
 *	  pass, and a session that of one relation.
 */
#include "postgres.h"

#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "io/walposition.h"
#include "state/fingerprints.h"
#include "state/passes.h"
#include "sweep/plan.h"

/*
 * Adds the files of the cluster, or of one relation, that have witnesses and
 * do not exist.  A pass thus keeps those for as long as the catalog needs them.
 */
void
bgv_list_missing_files(BgvListing *listing, const BgvFork *relation)
{
	int present = listing->count;
	int next = 0;
	BgvLedgerRecord record;
	BgvLedger ledger;

	bgv_ledger_open(&ledger,
					&(BgvSegment){relation != NULL ? *relation : (BgvFork){0}});
	while (
		bgv_ledger_next(&ledger, &record) &&
		(relation == NULL || bgv_same_relation(&record.segment.fork, relation)))
	{
		int order = 1;

		while (next < present &&
			   (order = bgv_segment_compare(&listing->segments[next],
											&record.segment)) < 0)
			next++;
		if (order != 0 && record.witnessed > 0)
			bgv_listing_add(listing, &(BgvSegment){record.segment.fork,
												   record.segment.segno});
	}
	bgv_ledger_close(&ledger);
	if (listing->count > present)
		qsort(listing->segments, listing->count, sizeof(BgvSegment),
			  bgv_segment_compare);
}

Size
bgv_plan_size(const BgvListing *listing)
{
	return offsetof(BgvPlan, files) +
		   ((Size) listing->count + 1) * sizeof(BgvPlanFile);
}

static bool
holds_segment(const BgvPlan *plan, int file, const BgvFork *fork, uint32 segno)
{
	return file < plan->count &&
		   plan->files[file].known.segment.segno == segno &&
		   bgv_fork_compare(bgv_plan_fork(plan, file), fork) == 0;
}

static void
adopt_record(BgvPlanFile *file, const BgvLedgerRecord *record)
{
	BgvSegment now = file->known.segment;

	file->known = *record;
	file->known.segment = now;
	file->recorded_identity = record->segment.identity;
}

static void
join_ledger(BgvPlan *plan)
{
	const BgvFork *last = bgv_plan_fork(plan, plan->count - 1);
	BgvLedgerRecord record;
	BgvLedger ledger;
	BgvPassSummary passes;
	int next = 0;

	bgv_ledger_open(&ledger, &plan->files[0].known.segment);
	while (bgv_ledger_next(&ledger, &record) &&
		   bgv_fork_compare(&record.segment.fork, last) <= 0)
	{
		while (next < plan->count &&
			   bgv_segment_compare(&plan->files[next].known.segment,
								   &record.segment) < 0)
			next++;
		if (holds_segment(plan, next, &record.segment.fork,
						  record.segment.segno))
			adopt_record(&plan->files[next], &record);
	}
	bgv_ledger_close(&ledger);
	plan->generation = ledger.header.generation;
	plan->newest_lsn = Max(plan->lsn, ledger.header.position);
	bgv_passes_summarize(&passes);
	plan->met_damage = ledger.is_damaged ||
					   (ledger.header.magic == 0 && passes.last_complete != 0);
}

static FullTransactionId
oldest_running_transaction(void)
{
	TransactionId oldest = GetOldestTransactionIdConsideredRunning();
	FullTransactionId next = ReadNextFullTransactionId();

	return FullTransactionIdFromU64(
		U64FromFullTransactionId(next) -
		(uint32) (XidFromFullTransactionId(next) - oldest));
}

/* The listing must be in order.  Files left out keep their ledger records. */
void
bgv_plan_init(BgvPlan *plan, const BgvListing *listing, BgvLeaveOut leave_out)
{
	uint64 position = 0;

	memset(plan, 0, bgv_plan_size(listing));
	plan->lsn = bgv_wal_redo();
	plan->horizon = oldest_running_transaction();
	plan->count = listing->count;
	pg_atomic_init_u64(&plan->cursor, 0);
	for (int i = 0; i < BGV_MAX_READERS; i++)
		pg_atomic_init_u64(&plan->claimed[i], BGV_NO_POSITION);
	SpinLockInit(&plan->mutex);
	for (int i = 0; i < plan->count; i++)
	{
		const BgvSegment *segment = &listing->segments[i];
		BgvPlanFile *file = &plan->files[i];

		file->known.segment = *segment;
		file->recorded_identity = segment->identity;
		file->position = position;
		file->left_out = leave_out != NULL && leave_out(segment);

		/* What lies past a segment's full size has no block number. */
		if (!file->left_out)
			position += Min(segment->blocks,
							Min(RELSEG_SIZE, InvalidBlockNumber -
												 bgv_segment_start(segment)));
	}
	plan->files[plan->count].position = position;
	if (plan->count > 0)
		join_ledger(plan);
}

/* The first file that is not before this segment; "count" if there is none. */
int
bgv_plan_find(const BgvPlan *plan, const BgvFork *fork, uint32 segno)
{
	BgvSegment wanted = {.fork = *fork, .segno = segno};
	int low = 0;
	int high = plan->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (bgv_segment_compare(&plan->files[middle].known.segment, &wanted) <
			0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The file that holds this position; "count" at the end. */
int
bgv_plan_file_at(const BgvPlan *plan, uint64 position)
{
	int low = 0;
	int high = plan->count;

	while (low < high)
	{
		int middle = high - (high - low) / 2;

		if (plan->files[middle].position <= position)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

void
bgv_plan_start_at(BgvPlan *plan, const BgvFork *fork, BlockNumber block)
{
	int file = bgv_plan_find(plan, fork, block / RELSEG_SIZE);

	plan->start = plan->files[file].position;
	if (holds_segment(plan, file, fork, block / RELSEG_SIZE))
		plan->start = Min(plan->start + block % RELSEG_SIZE,
						  plan->files[file + 1].position);
	pg_atomic_write_u64(&plan->cursor, plan->start);
}

/*
 * Everything before this position has been checked.  A reader announces a
 * claim before it moves the cursor, so the cursor is read first.
 */
uint64
bgv_plan_done(BgvPlan *plan)
{
	uint64 done = pg_atomic_read_u64(&plan->cursor);

	pg_read_barrier();
	for (int i = 0; i < BGV_MAX_READERS; i++)
	{
		uint64 claimed = pg_atomic_read_u64(&plan->claimed[i]);

		done = Min(done, claimed);
	}
	pg_read_barrier();
	return done;
}

/* What the readers have done since the last call. */
BgvTally
bgv_plan_take_tally(BgvPlan *plan)
{
	BgvTally tally;

	SpinLockAcquire(&plan->mutex);
	tally = plan->tally;
	plan->tally = (BgvTally){0};
	SpinLockRelease(&plan->mutex);
	return tally;
}

/* Its readers have finished, so nothing else touches the file. */
static void
enter_results(const BgvPlan *plan, BgvPlanFile *file, TimestampTz now)
{
	BgvLedgerRecord *known = &file->known;
	BlockNumber blocks = Min(known->segment.blocks, known->capacity);

	file->in_ledger = true;
	if (!bgv_plan_is_missing(file))
		known->verified_at = now;
	if (!bgv_plan_has_fingerprints(file))
		return;
	known->data_end =
		Max(known->data_end, Min(file->data_end, known->witnessed));
	if (file->position < plan->start || file->write_failed)
		return;
	known->witnessed = Max(known->witnessed, blocks);
	if (!file->lacks_tail)
		known->data_end = Min(file->data_end, blocks);
}

/* Nothing can be claimed from such a plan, and no file counts as verified. */
void
bgv_plan_make_partial(BgvPlan *plan)
{
	plan->is_partial = plan->shared_surveyed = true;
	pg_atomic_write_u64(&plan->cursor, bgv_plan_end(plan));
	for (int i = 0; i < plan->count; i++)
		plan->files[i].in_ledger = true;
}

/* For a partial plan, which has read these blocks of the file's segment. */
void
bgv_plan_enter_group(BgvPlanFile *file, BlockNumber first, BlockNumber end)
{
	BgvLedgerRecord *known = &file->known;

	if (file->write_failed || first > known->witnessed)
		return;
	known->witnessed = Max(known->witnessed, end);
	known->data_end = Max(known->data_end, Min(file->data_end, end));
}

/* A database that exists, but whose catalog has claimed none of its files. */
static bool
is_unsurveyed(const BgvPlan *plan, Oid database)
{
	bool has_files = false;

	for (int i = bgv_plan_find(plan, &(BgvFork){.database = database}, 0);
		 i < plan->count && bgv_plan_fork(plan, i)->database == database; i++)
	{
		if (OidIsValid(plan->files[i].relid))
			return false;
		has_files |= !bgv_plan_is_missing(&plan->files[i]);
	}
	return has_files;
}

/* Returns 0 or an errno. */
int
bgv_plan_save_ledger(BgvPlan *plan)
{
	uint64 done = bgv_plan_done(plan);
	TimestampTz now = GetCurrentTimestamp();
	bool keep_missing = false;
	BgvReplacement replacement;
	XLogRecPtr newest_lsn;
	bool needs_sync;
	int error;

	SpinLockAcquire(&plan->mutex);
	newest_lsn = plan->newest_lsn;
	needs_sync = plan->needs_sync;
	plan->needs_sync = false;
	SpinLockRelease(&plan->mutex);

	/* Otherwise a crash could make the fingerprints seem damaged. */
	error = needs_sync ? bgv_fingerprints_sync(plan->generation) : 0;
	bgv_fingerprints_close();
	if (error != 0)
		plan->write_error = error;

	bgv_ledger_begin(&replacement, plan->generation, newest_lsn);
	for (BgvPlanFile *file = plan->files; file < plan->files + plan->count;
		 file++)
	{
		Oid database = file->known.segment.fork.database;
		BgvLedgerRecord record;

		if (file == plan->files ||
			file[-1].known.segment.fork.database != database)
			keep_missing = plan->is_partial || is_unsurveyed(plan, database);
		if (bgv_plan_is_missing(file) && !OidIsValid(file->relid) &&
			!keep_missing)
			continue;
		if (!file->left_out && !file->in_ledger && file[1].position <= done &&
			(file[1].position > plan->start || plan->start == 0))
			enter_results(plan, file, now);
		record = file->known;
		record.segment.identity = file->recorded_identity;
		bgv_ledger_append(&replacement, &record);
	}
	error = bgv_replace_end(&replacement);
	if (error == 0)
		bgv_fingerprints_remove(plan->generation + 1);
	return error;
}
