/*
 * group.c
 *	  Brings a group of fingerprints up to date as its pages are read.  Runs in
 *	  readers, each of which claims whole groups, and in sessions, which write
 *	  nothing.
 *
 * A fingerprint that its page contradicts is never replaced.  The group then
 * keeps its redo pointer too: under a later one, the kept fingerprint would
 * accuse a version that was written in between.  Renewed fingerprints are
 * still true under the older pointer, and only bind fewer pages.
 */
#include "postgres.h"

#include "state/fingerprints.h"
#include "sweep/group.h"

/* Takes the block's group in hand.  NULL if its file has no fingerprints. */
const BgvWitness *
bgv_group_open(BgvGroup *group, BgvPlan *plan, BgvPlanFile *file,
			   BlockNumber block)
{
	BlockNumber first = block - bgv_place_in_group(block);

	if (!bgv_plan_has_fingerprints(file))
		return NULL;
	if (group->file == file && group->first == first)
		return &group->stored;
	group->file = file;
	group->first = first;
	group->is_stored =
		bgv_witness_read(plan->generation, &file->known, first, &group->stored);
	group->next = group->stored;
	group->newest_lsn = InvalidXLogRecPtr;
	memset(group->renewed, 0, sizeof(group->renewed));
	if (!group->is_stored && first % RELSEG_SIZE < file->known.witnessed)
		plan->met_damage = true;
	return &group->stored;
}

/* For a page that was read and found healthy. */
void
bgv_group_renew(BgvGroup *group, BlockNumber block, BgvFingerprint print,
				XLogRecPtr lsn)
{
	group->next.pages[bgv_place_in_group(block)] = print;
	group->renewed[bgv_place_in_group(block)] = true;
	group->newest_lsn = Max(group->newest_lsn, lsn);
}

/* Completes group->next.  Returns true if it needs to be written. */
static bool
conclude(BgvGroup *group, const BgvPlan *plan)
{
	BlockNumber blocks =
		group->file->known.segment.blocks - group->first % RELSEG_SIZE;
	BgvWitness *next = &group->next;
	bool all_renewed = true;
	bool changed;

	for (BlockNumber i = 0; i < BGV_GROUP_PAGES; i++)
	{
		if (i >= blocks && !group->file->lacks_tail)
			next->pages[i] = (BgvFingerprint){0};
		all_renewed &= group->renewed[i] ||
					   !bgv_print_has(next->pages[i],
									  BGV_PRINT_HAS_DATA | BGV_PRINT_HAS_SUMS);
	}

	/* A copy's disk lacks changes that came before such a pointer. */
	if (next->redo > plan->lsn)
		return false;
	changed =
		!group->is_stored || memcmp(next, &group->stored, sizeof(*next)) != 0;
	if (all_renewed && (changed || group->newest_lsn > next->redo))
	{
		next->redo = plan->lsn;
		next->horizon = plan->horizon;
	}
	return changed || next->redo != group->stored.redo;
}

static BlockNumber
data_end(const BgvGroup *group)
{
	int count = BGV_GROUP_PAGES;

	while (count > 0 &&
		   !bgv_print_has(group->next.pages[count - 1], BGV_PRINT_HAS_DATA))
		count--;
	return count > 0 ? group->first % RELSEG_SIZE + count : 0;
}

/* The blocks before "next" have been read.  Stores the group at its end. */
void
bgv_group_advance(BgvGroup *group, BgvPlan *plan, BlockNumber next)
{
	BgvPlanFile *file = group->file;
	BlockNumber read = next - bgv_segment_start(&file->known.segment);
	BlockNumber end;
	bool changed;
	int error = 0;

	if (!plan->may_write || (next - group->first < BGV_GROUP_PAGES &&
							 read < file->known.segment.blocks))
		return;
	changed = conclude(group, plan);
	if (changed)
		error = bgv_witness_write(plan->generation, &file->known, group->first,
								  &group->next);
	if (read == RELSEG_SIZE)
		bgv_extent_uncache(plan->generation, &file->known);
	end = data_end(group);

	SpinLockAcquire(&plan->mutex);
	file->data_end = Max(file->data_end, end);
	plan->newest_lsn = Max(plan->newest_lsn, group->newest_lsn);
	plan->needs_sync |= changed;
	if (error != 0)
	{
		file->write_failed = true;
		plan->write_error = error;
	}
	SpinLockRelease(&plan->mutex);
	group->file = NULL;
}
