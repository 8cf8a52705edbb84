/*
 * scan.c
 *	  Claims chunks of a plan, pays for them and reads them.  Runs in every
 *	  reader, and in a session that calls verify_relation().
 *
 * Readers take turns at one cursor, so they split a large file and a run of
 * small ones alike, and the pass has a single position to resume from.  A
 * claim is one group of fingerprints, so that no two readers write the same.
 */
#include "postgres.h"

#include "io/pipeline.h"
#include "state/fingerprints.h"
#include "sweep/scan.h"

static void
announce_oldest_claim(BgvScan *scan, uint64 otherwise)
{
	const BgvRead *oldest = bgv_pipeline_oldest();
	uint64 position = scan->next < scan->end ? scan->next : otherwise;

	if (oldest != NULL)
		position = scan->plan->files[oldest->file].position +
				   oldest->chunk.first % RELSEG_SIZE;
	pg_write_barrier();
	pg_atomic_write_u64(&scan->plan->claimed[scan->reader], position);
}

/* Returns false if all are claimed. */
static bool
claim_group(BgvScan *scan)
{
	BgvPlan *plan = scan->plan;
	uint64 position = pg_atomic_read_u64(&plan->cursor);
	uint64 end;

	do
	{
		const BgvPlanFile *file;

		announce_oldest_claim(
			scan, position < bgv_plan_end(plan) ? position : BGV_NO_POSITION);
		if (position >= bgv_plan_end(plan))
			return false;
		while (plan->files[scan->file + 1].position <= position)
			scan->file++;
		file = &plan->files[scan->file];
		end = Min(file[1].position,
				  position + BGV_GROUP_PAGES -
					  bgv_place_in_group(bgv_plan_block(file, position)));
	} while (!pg_atomic_compare_exchange_u64(&plan->cursor, &position, end));
	scan->next = position;
	scan->end = end;
	return true;
}

/*
 * Starts the next read, if the budget has anything left.  To split a group
 * for the last of the budget would cost a read; the sleep grows instead.
 */
static bool
start_read(BgvScan *scan)
{
	int allowance = bgv_budget_allowance(scan->budget);
	const BgvPlanFile *file;
	int count;

	if (allowance == 0 || (scan->next == scan->end && !claim_group(scan)))
		return false;
	file = &scan->plan->files[scan->file];
	count = (int) Min(scan->end - scan->next, BGV_CHUNK_PAGES);
	if (bgv_settings.cost_limit < count)
		count = Min(count, allowance);
	bgv_budget_charge(scan->budget, count + (scan->next == file->position));
	bgv_pipeline_add(&file->known.segment.fork,
					 bgv_plan_block(file, scan->next), count, scan->file);
	scan->next += count;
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
		refill = start_read(scan);
	if (bgv_pipeline_oldest() != NULL)
		check_oldest(scan);
	else if (scan->next == scan->end &&
			 pg_atomic_read_u64(&scan->plan->cursor) >=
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
	bgv_fingerprints_close();
}

/* Lets go of all that a scan holds, after an error too. */
void
bgv_scan_discard(void)
{
	bgv_pipeline_discard();
	bgv_fingerprints_close();
}
