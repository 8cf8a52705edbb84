/*
 * extents.c
 *	  Decides which of the ledger's witnesses still hold, and gives each
 *	  segment room for its fingerprints.  Runs in the sweeper before any reader
 *	  starts; a session only vets.
 *
 * A segment that has grown moves to the end of the fingerprint file.  Nothing
 * is ever put where the saved ledger may point, so a crash loses no witness.
 * The space that is left behind comes back when the file is compacted.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "state/fingerprints.h"
#include "state/store.h"
#include "sweep/extents.h"
#include "sweep/truncation.h"

/* The file stays within 0.1% of the data, as its groups take 0.0996%. */
#define LIVE_PER_WASTED_BYTE 250
#define TOLERATED_WASTE ((uint64) 16 * 1024)

static void
drop_extent(BgvLedgerRecord *known)
{
	known->offset = known->capacity = known->witnessed = known->data_end = 0;
}

static bool
same_fork(const BgvPlanFile *a, const BgvPlanFile *b)
{
	return bgv_fork_compare(&a->known.segment.fork, &b->known.segment.fork) ==
		   0;
}

/* Then the segment rules, a read error or a recheck speak, and need it. */
static bool
is_judged_otherwise(const BgvPlanFile *file, BlockNumber last)
{
	const BgvSegment *segment = &file->known.segment;
	bool covered;

	if (segment->identity == BGV_ANY_IDENTITY &&
		(segment->segno == 0 || segment->blocks > 0))
		return true;
	for (const BgvPlanFile *later = file + 1; same_fork(later, file); later++)
	{
		if (later->known.segment.blocks > 0)
			return true;
	}
	return bgv_store_covered(&segment->fork, last, 1, 0, &covered);
}

/* The file lacks its last block with data.  Returns true if that is a loss. */
bool
bgv_suspect_tail(BgvSuspects *suspects, const BgvPlanFile *file,
				 const BgvWitness *witness, BlockNumber last)
{
	BgvSuspect suspect = {.suspicion = BGV_SUSPECT_TAIL,
						  .fork = file->known.segment.fork,
						  .first = last,
						  .last = last,
						  .seen_lsn = witness->redo,
						  .seen_relid = file->relid,
						  .horizon = bgv_witness_horizon(witness)};

	if (bgv_witness_proves_loss(witness, &suspect.fork, &file->rules, last)
			.reason == NULL)
		return false;
	bgv_suspects_add(suspects, &suspect);
	return true;
}

/* The file is shorter than when it was last read. */
static void
vet_tail(const BgvPlan *plan, BgvPlanFile *file, BgvSuspects *suspects)
{
	BgvLedgerRecord *known = &file->known;
	const BgvSegment *segment = &known->segment;
	bool lacks_data = known->data_end > segment->blocks;
	BlockNumber last = bgv_segment_start(segment) +
					   (lacks_data ? known->data_end : known->witnessed) - 1;
	BgvWitness witness;

	file->lacks_tail = true;
	if (is_judged_otherwise(file, last))
		return;
	if (lacks_data &&
		bgv_witness_read(plan->generation, known, last, &witness) &&
		bgv_suspect_tail(suspects, file, &witness, last))
		return;
	file->lacks_tail = false;
	known->witnessed = Min(known->witnessed, segment->blocks);
	known->data_end = Min(known->data_end, segment->blocks);
}

/*
 * A new file of the same name may have been put back or copied, or belong to a
 * new relation that reuses the numbers.  Only the former has old pages.
 */
static bool
is_recorded_file(const BgvPlan *plan, const BgvPlanFile *file)
{
	const BgvSegment *segment = &file->known.segment;
	BlockNumber start = bgv_segment_start(segment);
	PGAlignedBlock page;
	BgvWitness witness;
	BgvFinding finding;
	int cursor = 0;

	if (file->recorded_identity == segment->identity &&
		segment->identity != BGV_ANY_IDENTITY)
		return true;
	if (file->known.relid != file->relid)
		return false;
	if (file->recorded_identity == BGV_ANY_IDENTITY ||
		segment->identity == BGV_ANY_IDENTITY ||
		bgv_store_next_of(&cursor, &segment->fork, &finding))
		return true;
	(void) bgv_witness_read(plan->generation, &file->known, start, &witness);
	for (BlockNumber block = 0; block < segment->blocks; block += 1 + block / 2)
	{
		/* LSNs below the first segment of WAL are placeholders. */
		if (bgv_read_page(&segment->fork, start + block, BGV_READ_CACHED,
						  page.data) == BGV_PAGE_SOUND &&
			bgv_page_lsn(page.data) >= (XLogRecPtr) wal_segment_size &&
			bgv_page_lsn(page.data) <= witness.redo)
			return true;
	}
	return false;
}

/*
 * Raises a suspect for each file that lacks a tail which must be there.  Starts
 * at *next.  Returns false if it has stopped, for the queue to be worked off.
 */
bool
bgv_plan_vet_witnesses(BgvPlan *plan, int *next, BgvSuspects *suspects)
{
	bool crowded = false;

	for (; *next < plan->count && !crowded; ++*next)
	{
		BgvPlanFile *file = &plan->files[*next];
		BgvLedgerRecord *known = &file->known;

		if (!OidIsValid(file->relid))
			continue;
		if (!bgv_plan_has_fingerprints(file) || !is_recorded_file(plan, file))
		{
			drop_extent(known);
			known->verified_at =
				file->recorded_identity == known->segment.identity
					? known->verified_at
					: 0;
		}
		known->relid = file->relid;
		file->recorded_identity = known->segment.identity;
		if (Max(known->witnessed, known->data_end) <= known->segment.blocks)
			continue;
		vet_tail(plan, file, suspects);
		crowded = bgv_suspects_crowded(suspects);
	}
	bgv_fingerprints_close();
	return !crowded;
}

/* An extent shrinks by whole groups, as a group's CRC covers all of it. */
static BlockNumber
capacity_needed(const BgvPlanFile *file)
{
	const BgvLedgerRecord *known = &file->known;
	BlockNumber blocks = Max(known->witnessed, known->data_end);

	if (bgv_plan_has_fingerprints(file))
		blocks = Max(blocks, Min(known->segment.blocks, RELSEG_SIZE));
	return Max(blocks,
			   Min(known->capacity, TYPEALIGN(BGV_GROUP_PAGES, blocks)));
}

typedef struct Move
{
	BgvPlan *plan;
	bool (*proceed)(void);
	uint32 generation;
	uint64 end;
	uint64 unpaid_bytes;
} Move;

static BgvLedgerRecord
next_extent(const BgvPlanFile *file, uint64 *end)
{
	BgvLedgerRecord moved = file->known;

	moved.capacity = capacity_needed(file);
	moved.offset = moved.capacity > 0 ? *end : 0;
	*end += bgv_extent_bytes(moved.capacity);
	return moved;
}

/* Returns false if the copy failed, or the pass must stop. */
static bool
copy_extent(Move *move, const BgvLedgerRecord *from, const BgvLedgerRecord *to)
{
	BgvPlan *plan = move->plan;
	int error = bgv_extent_copy(plan->generation, from, move->generation, to);

	plan->needs_sync = true;
	if (error != 0)
	{
		plan->write_error = error;
		return false;
	}
	move->unpaid_bytes += bgv_extent_bytes(Min(from->capacity, to->capacity));
	for (; move->unpaid_bytes >= BLCKSZ; move->unpaid_bytes -= BLCKSZ)
	{
		if (!move->proceed())
			return false;
	}
	return true;
}

/* Changes the plan only once all is copied. */
static bool
compact(BgvPlan *plan, bool (*proceed)(void))
{
	Move move = {plan, proceed, plan->generation + 1};

	bgv_fingerprints_remove(move.generation);
	for (int i = 0; i < plan->count; i++)
	{
		BgvLedgerRecord moved = next_extent(&plan->files[i], &move.end);

		if (!copy_extent(&move, &plan->files[i].known, &moved))
		{
			bgv_fingerprints_remove(move.generation);
			return false;
		}
	}
	move.end = 0;
	for (int i = 0; i < plan->count; i++)
		plan->files[i].known = next_extent(&plan->files[i], &move.end);
	plan->generation = move.generation;
	return true;
}

/* A segment that cannot move keeps its extent, and its new blocks wait. */
static void
move_grown_segments(BgvPlan *plan, bool (*proceed)(void), uint64 end,
					uint64 room)
{
	Move move = {plan, proceed, plan->generation, end};

	for (BgvPlanFile *file = plan->files; file < plan->files + plan->count;
		 file++)
	{
		BgvLedgerRecord moved;

		if (capacity_needed(file) <= file->known.capacity)
			continue;
		moved = next_extent(file, &move.end);

		/* Or a segment that is filling would move at every checkpoint. */
		if (plan->is_partial && file->known.capacity > 0)
		{
			moved.capacity = Min(2 * moved.capacity, RELSEG_SIZE);
			move.end = moved.offset + bgv_extent_bytes(moved.capacity);
		}
		if (move.end - end > room)
		{
			plan->write_error = ENOSPC;
			return;
		}
		if (!copy_extent(&move, &file->known, &moved))
			return;
		file->known = moved;
	}
}

/* "proceed" is called for work worth one page.  False ends the work. */
void
bgv_plan_allot_extents(BgvPlan *plan, bool (*proceed)(void))
{
	uint64 end = bgv_fingerprints_size(plan->generation);
	uint64 room = bgv_fingerprints_room();
	uint64 live = 0;
	uint64 growth = 0;

	for (BgvPlanFile *file = plan->files; file < plan->files + plan->count;
		 file++)
	{
		BlockNumber needed = capacity_needed(file);

		end = Max(end,
				  file->known.offset + bgv_extent_bytes(file->known.capacity));
		live += bgv_extent_bytes(needed);
		if (needed > file->known.capacity)
			growth += bgv_extent_bytes(needed);
	}
	if (plan->is_partial ||
		end + growth <= live + live / LIVE_PER_WASTED_BYTE + TOLERATED_WASTE ||
		live > room || !compact(plan, proceed))
		move_grown_segments(plan, proceed, end, room);
	bgv_fingerprints_close();
	plan->may_write = true;
}
