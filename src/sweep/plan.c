/*
 * plan.c
 *	  Lays a listing of files out as one run of blocks, joins it with the
 *	  ledger, and writes the next ledger.  The sweeper makes the plan of a
 *	  pass, and a session that of one relation.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "io/walposition.h"
#include "sweep/plan.h"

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

	if (record->segment.identity != now.identity)
		return;
	file->known = *record;
	file->known.segment = now;
}

static void
join_ledger(BgvPlan *plan)
{
	const BgvFork *last = bgv_plan_fork(plan, plan->count - 1);
	BgvPlanFile *first_segment = NULL;
	BgvLedgerRecord record;
	BgvLedger ledger;
	int next = 0;

	bgv_ledger_open(&ledger, &plan->files[0].known.segment);
	while (bgv_ledger_next(&ledger, &record) &&
		   bgv_fork_compare(&record.segment.fork, last) <= 0)
	{
		/* The data was put back to an earlier time, and the ledger was not. */
		if (record.lsn > plan->lsn)
			continue;
		while (next < plan->count &&
			   bgv_segment_compare(&plan->files[next].known.segment,
								   &record.segment) < 0)
			next++;
		if (holds_segment(plan, next, &record.segment.fork,
						  record.segment.segno))
		{
			adopt_record(&plan->files[next], &record);
			if (record.segment.segno == 0)
				first_segment = &plan->files[next];
		}

		/* This also counts segments that have vanished. */
		if (first_segment != NULL && record.seen.end > 0 &&
			record.relid == first_segment->known.relid &&
			bgv_fork_compare(&first_segment->known.segment.fork,
							 &record.segment.fork) == 0)
		{
			first_segment->known_end =
				bgv_segment_start(&record.segment) + record.seen.end;
			first_segment->known.lsn =
				Min(first_segment->known.lsn, record.lsn);
		}
	}
	bgv_ledger_close(&ledger);
}

/* The listing must be in order.  Files left out keep their ledger records. */
void
bgv_plan_init(BgvPlan *plan, const BgvListing *listing, BgvLeaveOut leave_out)
{
	uint64 position = 0;

	memset(plan, 0, bgv_plan_size(listing));
	plan->lsn = bgv_wal_redo();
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

/* Returns 0 or an errno. */
int
bgv_plan_save_ledger(BgvPlan *plan)
{
	uint64 done = bgv_plan_done(plan);
	TimestampTz now = GetCurrentTimestamp();
	BgvReplacement replacement;

	bgv_ledger_begin(&replacement);
	for (BgvPlanFile *file = plan->files; file < plan->files + plan->count;
		 file++)
	{
		BgvLedgerRecord record;

		/* Its readers have finished, so nothing else touches the file. */
		if (!file->left_out && !file->in_ledger && file[1].position <= done &&
			(file[1].position > plan->start || plan->start == 0))
		{
			file->in_ledger = true;
			file->known.verified_at = now;

			/* Knowledge of a part, or of no known relation, is of no use. */
			if (file->position >= plan->start && OidIsValid(file->relid))
			{
				file->known.seen = file->seen;
				file->known.lsn = plan->lsn;
				file->known.relid = file->relid;
			}
		}
		record = file->known;
		bgv_ledger_append(&replacement, &record);
	}
	return bgv_replace_end(&replacement);
}
