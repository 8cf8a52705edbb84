/*
 * scan.c
 *	  Claims chunks of a plan, pays for them and reads them.  Runs in every
 *	  reader, and in a session that calls verify_relation().
 *
 * Readers take turns at one cursor, so they split a large file and a run of
 * small ones alike, and the pass has a single position to resume from.
 */
#include "postgres.h"

#include "io/pipeline.h"
#include "sweep/scan.h"

static void
announce_oldest_claim(BgvScan *scan, uint64 otherwise)
{
	const BgvRead *oldest = bgv_pipeline_oldest();
	uint64 position = otherwise;

	if (oldest != NULL)
		position = scan->plan->files[oldest->file].position +
				   oldest->chunk.first % RELSEG_SIZE;
	pg_write_barrier();
	pg_atomic_write_u64(&scan->plan->claimed[scan->reader], position);
}

/* Starts a read of at most this many pages, unless all are claimed. */
static bool
claim_chunk(BgvScan *scan, int allowance)
{
	BgvPlan *plan = scan->plan;
	uint64 position = pg_atomic_read_u64(&plan->cursor);
	const BgvPlanFile *file;
	int count;

	do
	{
		announce_oldest_claim(
			scan, position < bgv_plan_end(plan) ? position : BGV_NO_POSITION);
		if (position >= bgv_plan_end(plan))
			return false;
		while (plan->files[scan->file + 1].position <= position)
			scan->file++;
		file = &plan->files[scan->file];
		count = (int) Min(file[1].position - position,
						  (uint64) Min(allowance, BGV_CHUNK_PAGES));
	} while (!pg_atomic_compare_exchange_u64(&plan->cursor, &position,
											 position + count));

	bgv_budget_charge(scan->budget, count + (position == file->position));
	bgv_pipeline_add(&file->known.segment.fork, bgv_plan_block(file, position),
					 count, scan->file);
	return true;
}

static void
check_oldest(BgvScan *scan)
{
	BgvRead *read = bgv_pipeline_take();

	if (read->latency_ms > 0)
		bgv_budget_note_latency(scan->budget, read->latency_ms);
	bgv_screen_chunk(scan, &scan->plan->files[read->file], &read->chunk);
	announce_oldest_claim(scan, BGV_NO_POSITION);
}

/*
 * Checks one chunk, or does a part of the throttle's sleep, with no read in
 * flight and no file open.  Returns false when nothing is left to claim.
 */
bool
bgv_scan_step(BgvScan *scan)
{
	bool refill = bgv_pipeline_wants_more();

	while (refill && bgv_pipeline_has_room())
	{
		int allowance = bgv_budget_allowance(scan->budget);

		refill = allowance > 0 && claim_chunk(scan, allowance);
	}
	if (bgv_pipeline_oldest() != NULL)
		check_oldest(scan);
	else if (pg_atomic_read_u64(&scan->plan->cursor) >=
			 bgv_plan_end(scan->plan))
		return false;
	else
		bgv_budget_sleep(scan->budget);
	return true;
}

/* Checks what is in flight, so that the reader can turn to something else. */
void
bgv_scan_drain(BgvScan *scan)
{
	while (bgv_pipeline_oldest() != NULL)
		check_oldest(scan);
}
