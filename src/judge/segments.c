/*
 * segments.c
 *	  Rules for a relation's set of files.  Runs in a visitor or a session.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "io/chunk.h"
#include "judge/segments.h"
#include "state/ledger.h"
#include "state/store.h"
#include "text.h"

/* Reading whole segments would hold the lock for seconds. */
#define SAMPLES 64

/* The two maps are optional, and recovery keeps only init forks of unlogged. */
BgvFork
bgv_required_fork(const BgvFork *relation, const BgvRules *rules)
{
	return bgv_other_fork(relation, rules->unlogged && RecoveryInProgress()
										? INIT_FORKNUM
										: MAIN_FORKNUM);
}

/* Truncation leaves empty segments after this one. */
static uint32
last_used_segno(const BgvListing *listing)
{
	for (int i = listing->count - 1; i >= 0; i--)
	{
		if (listing->segments[i].blocks > 0)
			return listing->segments[i].segno;
	}
	return 0;
}

static bool
size_is_wrong(const BgvSegment *segment, uint32 last_used,
			  const BgvRules *rules)
{
	if (segment->segno < last_used || segment->blocks > RELSEG_SIZE)
		return segment->blocks != RELSEG_SIZE;
	return segment->segno == 0 && segment->blocks == 0 && rules->never_empty;
}

/* For the listing of one fork, made without a lock. */
bool
bgv_segments_look_wrong(const BgvListing *listing, const BgvRules *rules)
{
	uint32 last_used = last_used_segno(listing);

	for (uint32 segno = 0; segno <= last_used; segno++)
	{
		if (segno >= (uint32) listing->count ||
			listing->segments[segno].segno != segno ||
			size_is_wrong(&listing->segments[segno], last_used, rules))
			return true;
	}
	return false;
}

static bool
data_follows(const BgvListing *listing, uint32 segno)
{
	PGAlignedBlock page;

	for (const BgvSegment *segment = listing->segments;
		 segment < listing->segments + listing->count; segment++)
	{
		BlockNumber blocks =
			segment->segno > segno ? Min(segment->blocks, RELSEG_SIZE) : 0;

		for (BlockNumber block = 0; block < blocks;
			 block += Max(blocks / SAMPLES, 1))
		{
			if (bgv_read_page(&segment->fork,
							  bgv_segment_start(segment) + block,
							  BGV_READ_CACHED, page.data) != BGV_PAGE_ZERO)
				return true;
		}
	}
	return false;
}

static bool
was_seen_empty(const BgvSegment *segment, const BgvOwner *owner)
{
	BgvLedgerRecord record;
	uint32 generation;

	return owner->rules.logged && !owner->rules.never_empty &&
		   bgv_ledger_find(segment, &record, &generation) &&
		   record.relid == owner->names.relid && record.verified_at != 0 &&
		   record.segment.blocks == 0 && record.capacity == 0;
}

static void
report_segment(const BgvSegment *segment, bool missing,
			   const BgvListing *listing, const BgvOwner *owner)
{
	BlockNumber start = bgv_segment_start(segment);
	BlockNumber last = Min((uint64) start + RELSEG_SIZE - 1, MaxBlockNumber);
	bool inner = segment->segno < last_used_segno(listing) &&
				 segment->blocks < RELSEG_SIZE;
	BgvFinding finding;

	bgv_finding_init(&finding,
					 missing ? BGV_KIND_MISSING_FILE : BGV_KIND_FILE_SIZE,
					 BGV_SOURCE_SEGMENTS, &segment->fork, InvalidBlockNumber,
					 InvalidBlockNumber);
	finding.names = owner->names;

	if (inner)
	{
		bgv_finding_set_blocks(&finding, start + segment->blocks, last);
		if (!data_follows(listing, segment->segno) &&
			segment->segno + segment->blocks > 0)
			finding.severity = BGV_WARNING;
	}
	else if (segment->blocks > RELSEG_SIZE)
		bgv_finding_set_blocks(&finding, last, last);
	finding.held_no_data = finding.severity != BGV_ERROR ||
						   segment->blocks > RELSEG_SIZE ||
						   (!inner && was_seen_empty(segment, owner));

	if (missing)
		BGV_COPY_TEXT(finding.detail,
					  inner
						  ? "the file does not exist, though later segments do"
						  : "the file does not exist");
	else if (inner || segment->blocks > 0)
		BGV_PRINT_TEXT(finding.detail,
					   "the segment has %u blocks, and should have %d",
					   segment->blocks, RELSEG_SIZE);
	else
		BGV_COPY_TEXT(finding.detail, "the file is empty");
	bgv_store_record(&finding);
}

/*
 * Under the lock a relation only grows, and fills each segment before it
 * starts the next.  So sizes are taken again after the highest was seen.
 */
void
bgv_examine_segments(const BgvFork *fork, BlockNumber known_last,
					 const BgvOwner *owner)
{

	BgvSegment segment = {.fork = bgv_required_fork(fork, &owner->rules)};
	BgvListing listing = {0};
	uint32 last_used;

	bgv_walk_fork(&listing, &segment.fork,
				  BlockNumberIsValid(known_last) ? known_last / RELSEG_SIZE + 2
												 : 1);
	last_used = last_used_segno(&listing);
	for (; segment.segno <= last_used; segment.segno++)
	{
		int error = bgv_stat_segment(&segment);

		/* Other errors are the sweep's to report, as read errors. */
		if (error == ENOENT ||
			(error == 0 && size_is_wrong(&segment, last_used, &owner->rules)))
			report_segment(&segment, error == ENOENT, &listing, owner);
	}
}
