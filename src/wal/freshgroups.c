/*
 * freshgroups.c
 *	  Remembers where rounds have met fresh pages, and chooses the groups whose
 *	  fingerprints are worth taking now.  Runs in the sweeper.
 *
 * A group's fingerprints share a redo pointer, which can move on only if all
 * its pages are read.  That is cheap for new data.  For scattered updates it is
 * a megabyte a page, so most of those wait for the next pass.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "wal/freshgroups.h"

#define MAX_GROUPS 16384

/* A group is read if one page in this many is fresh, or else from a ration. */
#define PAGES_PER_FRESH_PAGE 4
#define RATION_PAGES 16384

static BgvFreshGroups noted;

/* Rounds go in order, so a group's pages come together. */
void
bgv_fresh_groups_note(const BgvFork *fork, BlockNumber block)
{
	BlockNumber first = block - bgv_place_in_group(block);
	BgvFreshGroup *last;

	if (noted.items == NULL)
		noted.items = MemoryContextAlloc(TopMemoryContext,
										 MAX_GROUPS * sizeof(BgvFreshGroup));
	last = &noted.items[Max(noted.count - 1, 0)];
	if (noted.count > 0 && last->first == first &&
		bgv_fork_compare(&last->fork, fork) == 0)
		last->pages++;
	else if (noted.count < MAX_GROUPS)
		noted.items[noted.count++] = (BgvFreshGroup){*fork, first, 1};

	/* Scattered updates must leave room for new data. */
	else if (last->pages * PAGES_PER_FRESH_PAGE < BGV_GROUP_PAGES)
		*last = (BgvFreshGroup){*fork, first, 1};
}

bool
bgv_fresh_groups_exist(void)
{
	return noted.count > 0;
}

static int
compare_groups(const void *a, const void *b)
{
	const BgvFreshGroup *left = a;
	const BgvFreshGroup *right = b;
	int order = bgv_fork_compare(&left->fork, &right->fork);

	return order != 0
			   ? order
			   : (left->first > right->first) - (left->first < right->first);
}

static BgvSegment
segment_of(const BgvFreshGroup *group)
{
	return (BgvSegment){group->fork, group->first / RELSEG_SIZE};
}

/* Empties the list, and returns the groups to read, in order. */
BgvFreshGroups
bgv_fresh_groups_take(void)
{
	BgvFreshGroups chosen = {0, palloc(noted.count * sizeof(BgvFreshGroup))};
	BgvSegment segment = {0};
	int ration = RATION_PAGES;

	qsort(noted.items, noted.count, sizeof(BgvFreshGroup), compare_groups);
	for (int i = 0; i < noted.count; i++)
	{
		BgvFreshGroup group = noted.items[i];
		BgvSegment own = segment_of(&group);
		int size;

		while (i + 1 < noted.count &&
			   compare_groups(&group, &noted.items[i + 1]) == 0)
			group.pages += noted.items[++i].pages;
		if (bgv_segment_compare(&own, &segment) != 0)
		{
			segment = own;
			(void) bgv_stat_segment(&segment);
		}
		if (segment.blocks <= group.first % RELSEG_SIZE)
			continue;
		size = (int) Min(segment.blocks - group.first % RELSEG_SIZE,
						 BGV_GROUP_PAGES);
		if (group.pages * PAGES_PER_FRESH_PAGE < size)
		{
			if (ration < size)
				continue;
			ration -= size;
		}
		chosen.items[chosen.count++] = group;
	}
	noted.count = 0;
	return chosen;
}

static int
compare_with_segment(const void *segment, const void *group)
{
	BgvSegment own = segment_of(group);

	return bgv_segment_compare(segment, &own);
}

bool
bgv_fresh_groups_reach(const BgvFreshGroups *groups, const BgvSegment *segment)
{
	return bsearch(segment, groups->items, groups->count, sizeof(BgvFreshGroup),
				   compare_with_segment) != NULL;
}

/*
 * Lists the groups' segments as they are now, and all others as the ledger has
 * them, so that a plan made of this can replace the ledger.
 */
void
bgv_fresh_groups_list(const BgvFreshGroups *groups, BgvListing *listing)
{
	BgvLedgerRecord record;
	BgvLedger ledger;

	for (int i = 0; i < groups->count; i++)
	{
		BgvSegment segment = segment_of(&groups->items[i]);

		if (i > 0 && compare_with_segment(&segment, &groups->items[i - 1]) == 0)
			continue;
		(void) bgv_stat_segment(&segment);
		bgv_listing_add(listing, &segment);
	}
	bgv_ledger_open(&ledger, &(BgvSegment){0});
	while (bgv_ledger_next(&ledger, &record))
	{
		if (!bgv_fresh_groups_reach(groups, &record.segment))
			bgv_listing_add(listing, &record.segment);
	}
	bgv_ledger_close(&ledger);
	qsort(listing->segments, listing->count, sizeof(BgvSegment),
		  bgv_segment_compare);
}
