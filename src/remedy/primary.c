/*
 * primary.c
 *	  Repairs a finding on a primary, a batch at a time: survey the blocks,
 *	  fetch what memory lacks, install it, and in the end read all again.
 *
 * Nothing of a batch is written until all its pages are at hand.  A page that
 * the server has changed since the damage is left alone, since every standby
 * has that change too; the others are still worth having.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "nodes/bitmapset.h"
#include "postmaster/bgwriter.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "compat.h"
#include "judge/restored.h"
#include "remedy/batch.h"
#include "remedy/lostfile.h"
#include "remedy/repair.h"
#include "remedy/resend.h"
#include "remedy/vacuumed.h"
#include "state/evidence.h"

/* For a batch whose pages keep changing under the repair. */
#define BATCH_TRIES 4

typedef struct Work
{
	BgvRepair *repair;
	BgvSupply supply;
	BgvBatch batch;
	MemoryContext scratch; /* for one batch */

	Bitmapset *restored; /* blocks that now hold data, counted from the first */
	bool has_written;
	BlockNumber end; /* of the relation, once a peer has told it */

	BlockNumber changed; /* the first that was left alone, if any was */
	const char *change;

	/* For a held step. */
	int new_file;
	XLogRecPtr oldest_fetch;
	TransactionId frozen_xid; /* that the new file's rows were compared with */
	MultiXactId min_multixact;
	BlockNumber objected;
	char objection[2 * BGV_SENTENCE_SIZE];
} Work;

static void
refuse_block(Work *work, BlockNumber block, const char *objection,
			 const char *more)
{
	bgv_repair_refuse(work->repair, "Block %u cannot be repaired: %s.%s%s",
					  block, objection, more[0] != '\0' ? " " : "", more);
}

static void
leave_changed(Work *work, BlockNumber block, const char *how)
{
	if (work->change != NULL)
		return;
	work->changed = block;
	work->change = how;
}

static bool
was_restored(const Work *work, BlockNumber block)
{
	return bms_is_member((int) (block - work->repair->first), work->restored);
}

static bool
is_loss(const Work *work)
{
	return work->repair->finding->source != BGV_SOURCE_PAGES;
}

/* A merged finding spans pages that were never accused, and may be zero. */
static bool
needs_repair(const Work *work, const BgvBadPage *bad)
{
	const BgvFinding *finding = work->repair->finding;

	if (bad->state == BGV_PAGE_ZERO)
		return !finding->has_gaps || finding->kind == BGV_KIND_ZEROED_PAGE ||
			   is_loss(work);
	return bad->state != BGV_PAGE_SOUND;
}

/* Sets the plan for a block that needs repair.  A copy goes into "good". */
static void
plan_page(Work *work, BgvBatchPage *page, char *good)
{
	const BgvFinding *finding = work->repair->finding;
	BgvBadPage *bad = &page->bad;
	BgvBufferState state;

	if (bad->state == BGV_PAGE_ABSENT && is_loss(work))
		page->objection = "memory holds no copy";
	else if (bgv_find_copy(bad, good, &page->objection) != BGV_COPY_NONE)
	{
		page->plan = BGV_FROM_MEMORY;
		return;
	}
	else if (bad->fork.fork != MAIN_FORKNUM ||
			 bad->state == BGV_PAGE_FUTURE_LSN ||
			 bad->state == BGV_PAGE_ABSENT || bad->state == BGV_PAGE_UNREAD)
	{
		refuse_block(work, bad->block, page->objection, "");
		return;
	}
	state = bgv_buffer_copy(&bad->fork, bad->block, good);
	if (state == BGV_BUFFER_ABSENT || bgv_buffer_is_damage(bad, good))
	{
		page->plan = BGV_WANTED;
		page->may_be_blank = finding->kind != BGV_KIND_ZEROED_PAGE;
		page->may_be_past_end =
			work->repair->is_open_ended &&
			(!BlockNumberIsValid(finding->first) || bad->block > finding->last);
	}
	else if (bad->state != BGV_PAGE_ABSENT)
	{
		/* Past the finding, this is a new page before its first write. */
		if (bad->block <= finding->last)
			leave_changed(work, bad->block, page->objection);
	}
	else if ((page->objection =
				  bgv_absent_buffer_objection(bad, good, state)) != NULL)
		refuse_block(work, bad->block, page->objection, "");
	else if (bgv_page_lsn(good) > bgv_wal_flush())
		refuse_block(work, bad->block,
					 "its buffer has an LSN past the end of WAL", "");
	else
		page->plan = BGV_FROM_MEMORY;
}

static void
survey(Work *work, BlockNumber first, int count)
{
	const BgvRepair *repair = work->repair;
	BgvBatch *batch = &work->batch;
	BgvBadPage pages[BGV_CHUNK_PAGES];

	batch->first = first;
	batch->count = count;
	bgv_repair_read(repair, first, count, &batch->witness, pages);
	for (int i = 0; i < count; i++)
	{
		const BgvBadPage *bad = &pages[i];

		batch->pages[i] = (BgvBatchPage){BGV_LEAVE_ALONE, *bad};
		if (was_restored(work, bad->block))
			continue;
		if (needs_repair(work, bad))
			plan_page(work, &batch->pages[i], batch->good[i].data);
		else if (bad->state == BGV_PAGE_SOUND &&
				 bad->block <= repair->finding->last &&
				 !bgv_page_is_back(repair->finding, &repair->hold.owner.rules,
								   bad->witness, bad->image, bad->block))
			leave_changed(
				work, bad->block,
				"it has been written over, with no proof that what it held is back");
	}
}

static const BgvBatchPage *
first_planned(const BgvBatch *batch, BgvPlanned plan)
{
	for (int i = 0; i < batch->count; i++)
	{
		if (batch->pages[i].plan == plan)
			return &batch->pages[i];
	}
	return NULL;
}

/* Does this page come back to a relation that has been without it? */
static bool
returns(const BgvBatchPage *page)
{
	return page->plan == BGV_WANTED || page->plan == BGV_FETCHED ||
		   (page->plan == BGV_FROM_MEMORY &&
			page->bad.state == BGV_PAGE_ABSENT);
}

/* Refuses a batch that vacuum has left behind, as far as the last hold tells.
 */
static bool
still_fits(Work *work)
{
	const BgvRepair *repair = work->repair;

	for (int i = 0; i < work->batch.count && repair->refusal == NULL; i++)
	{
		const BgvBatchPage *page = &work->batch.pages[i];
		const char *objection;

		if (!returns(page))
			continue;
		objection = bgv_index_objection(repair->finding, &page->bad);
		if (objection == NULL && page->plan != BGV_WANTED)
			objection =
				bgv_horizon_objection(&repair->hold, work->batch.good[i].data);
		if (objection != NULL)
			refuse_block(work, page->bad.block, objection, "");
	}
	return repair->refusal == NULL;
}

/* Surveys and fetches.  Ends the batch where the relation ends. */
static bool
gather(Work *work, BlockNumber first, int count, bool is_new_file)
{
	BgvRepair *repair = work->repair;
	const BgvOwner *owner = &repair->hold.owner;
	BgvBatch *batch = &work->batch;
	const char *objection;
	const BgvBatchPage *page;

	MemoryContextReset(work->scratch);
	MemoryContextSwitchTo(work->scratch);
	objection = bgv_segments_objection(&repair->hold.fork, first, is_new_file);
	if (objection != NULL)
		refuse_block(work, first, objection, "");
	else
		survey(work, first, count);
	if (!still_fits(work) || (page = first_planned(batch, BGV_WANTED)) == NULL)
		return repair->refusal == NULL;
	objection = bgv_no_second_copy(&repair->hold.fork, &owner->rules);
	if (objection != NULL)
	{
		refuse_block(work, page->bad.block,
					 psprintf("%s, and %s", page->objection, objection), "");
		return false;
	}
	repair->hold.excludes_vacuum = bgv_vacuum_may_have_missed(repair->finding);
	work->supply.peers = bgv_repair_peers(repair);
	if (!bgv_fetch(&work->supply, owner, batch))
	{
		page = first_planned(batch, BGV_WANTED);
		refuse_block(work, page->bad.block, page->objection,
					 bgv_peers_excuses(repair->peers));
		return false;
	}
	if ((page = first_planned(batch, BGV_PAST_END)) != NULL)
	{
		work->end = page->bad.block;
		batch->count = (int) (work->end - first);
	}
	return true;
}

static void
count_page(Work *work, int i, int64 *from_memory)
{
	const BgvBatchPage *page = &work->batch.pages[i];
	MemoryContext callers_memory = MemoryContextSwitchTo(work->repair->memory);

	++*(page->giver != NULL ? &page->giver->pages_given : from_memory);
	if (!PageIsNew(work->batch.good[i].data))
		work->restored = bms_add_member(
			work->restored, (int) (page->bad.block - work->repair->first));
	MemoryContextSwitchTo(callers_memory);
}

/* With the relation held, so that no truncation can follow the look at WAL. */
static void
install_batch(void *argument)
{
	Work *work = argument;
	BgvBatch *batch = &work->batch;
	BgvWalScan *scan = &work->supply.scan;
	const char *objection = NULL;

	work->objection[0] = '\0';
	if (!still_fits(work))
		return;
	work->objected = batch->first;
	if (first_planned(batch, BGV_FETCHED) != NULL)
		objection = bgv_wal_scan(scan, scan->start);
	for (int i = 0; i < batch->count && objection == NULL; i++)
	{
		const BgvBatchPage *page = &batch->pages[i];

		work->objected = page->bad.block;
		if (page->plan == BGV_FETCHED &&
			bgv_wal_last_change(scan, page->bad.block) > page->as_of)
			objection = "it keeps changing";
	}
	if (objection == NULL)
		objection = bgv_install(&work->repair->hold, batch, &work->objected);
	BGV_COPY_TEXT(work->objection, objection != NULL ? objection : "");
}

/* Keeps what is about to be replaced.  Is there anything to write? */
static bool
prepare_batch(Work *work)
{
	BgvBatch *batch = &work->batch;
	bool any = false;

	for (int i = 0; i < batch->count; i++)
	{
		BgvBatchPage *page = &batch->pages[i];
		const BgvBadPage *bad = &page->bad;

		if (page->plan == BGV_FETCHED && bad->state == BGV_PAGE_ZERO &&
			PageIsNew(batch->good[i].data))
			page->plan = BGV_LEAVE_ALONE;
		if (page->plan == BGV_LEAVE_ALONE)
			continue;
		any = true;
		if (bgv_state_was_read(bad->state) && bad->state != BGV_PAGE_ZERO)
			bgv_evidence_keep(work->repair->finding->id, bad->block,
							  bad->image);
	}
	return any;
}

static void
repair_batch(Work *work, BlockNumber first, int count)
{
	BgvRepair *repair = work->repair;

	work->supply.scan.first = first;
	for (int tries = 0; tries < BATCH_TRIES; tries++)
	{
		if (!gather(work, first, count, false) || !prepare_batch(work) ||
			!bgv_repair_hold(repair, install_batch, work))
			return;
		for (int i = 0; i < work->batch.count; i++)
		{
			if (work->batch.pages[i].plan != BGV_WRITTEN)
				continue;
			count_page(work, i, &repair->pages_from_memory);
			work->has_written = true;
		}
		if (work->objection[0] == '\0')
			return;
	}
	refuse_block(work, work->objected, work->objection, "");
}

/* Adds a batch to the new file, or replaces it there. */
static bool
write_batch(Work *work, BlockNumber first, int count)
{
	BgvBatch *batch = &work->batch;
	PGAlignedBlock buffer;

	if (!gather(work, first, count, true) || !still_fits(work))
		return false;
	for (int i = 0; i < batch->count; i++)
	{
		const BgvBatchPage *page = &batch->pages[i];

		if (page->bad.state != BGV_PAGE_ABSENT)
			refuse_block(work, first + i,
						 "the server has made its file anew meanwhile", "");
		else if (page->plan == BGV_FETCHED && !PageIsNew(batch->good[i].data) &&
				 bgv_buffer_copy(&page->bad.fork, first + i, buffer.data) !=
					 BGV_BUFFER_ABSENT &&
				 PageIsNew(buffer.data))
			refuse_block(
				work, first + i,
				"its buffer is a page of zeros, which only a restart removes",
				"");
	}
	if (work->repair->refusal == NULL)
		bgv_new_file_write(work->new_file, batch->good[0].data, first,
						   batch->count);
	return work->repair->refusal == NULL;
}

static bool
has_changed_in(const BgvWalScan *scan, BlockNumber first, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (!XLogRecPtrIsInvalid(bgv_wal_last_change(scan, first + i)))
			return true;
	}
	return false;
}

static bool
scan_or_refuse(Work *work)
{
	BgvWalScan *scan = &work->supply.scan;
	const char *objection = bgv_wal_scan(scan, scan->start);

	if (objection == NULL && scan->truncated > work->oldest_fetch)
		objection = "the relation has been truncated meanwhile";
	if (objection != NULL)
		refuse_block(work, scan->first, objection, "");
	return objection == NULL;
}

static void
link_file(void *argument)
{
	Work *work = argument;
	BlockNumber start = work->supply.scan.first;

	if (work->repair->hold.frozen_xid != work->frozen_xid ||
		work->repair->hold.min_multixact != work->min_multixact)
		refuse_block(work, start, "the table has been vacuumed meanwhile", "");
	else if (scan_or_refuse(work) &&
			 !bgv_new_file_link(work->new_file, &work->repair->hold.fork,
								start / RELSEG_SIZE))
		refuse_block(work, start, "the server has made its file anew meanwhile",
					 "");
}

/*
 * Until all have closed the deleted file, its pages can change and be written
 * there, so those that WAL names are gathered again.  From then on a page can
 * change only in a buffer that stays dirty until the new file is in place.
 */
static void
finish_file(Work *work, BlockNumber start, BlockNumber last)
{
	BgvRepair *repair = work->repair;
	const char *objection;
	int count;

	bgv_new_file_sync(work->new_file);
	objection = bgv_release_lost_file(&repair->hold.fork, start / RELSEG_SIZE);
	if (objection != NULL)
		refuse_block(work, start, objection, "");
	if (objection != NULL || !scan_or_refuse(work))
		return;
	for (BlockNumber block = start; block <= last; block += count)
	{
		count = bgv_question_limit(block, last);
		if (!has_changed_in(&work->supply.scan, block, count))
			continue;
		if (block + count > work->end)
			work->end = InvalidBlockNumber;
		if (!write_batch(work, block, count))
			return;
	}
	bgv_new_file_sync(work->new_file);
	(void) bgv_repair_hold(repair, link_file, work);
}

static void
rebuild_segment(Work *work, BlockNumber start, BlockNumber last)
{
	BgvRepair *repair = work->repair;
	BgvPeers *peers = bgv_repair_peers(repair);
	int64 *given =
		MemoryContextAlloc(repair->memory, (peers->count + 1) * sizeof(int64));
	Bitmapset *restored;
	int64 from_memory = 0;

	work->supply.scan.first = start;
	work->frozen_xid = repair->hold.frozen_xid;
	work->min_multixact = repair->hold.min_multixact;
	work->oldest_fetch = bgv_wal_flush();
	if (XLogRecPtrIsInvalid(work->supply.scan.start))
		(void) bgv_wal_scan(&work->supply.scan, work->oldest_fetch);
	for (int i = 0; i < peers->count; i++)
		given[i] = peers->items[i].pages_given;
	work->new_file = bgv_new_file_open(&repair->hold.fork);
	for (BlockNumber block = start; block <= last && block < work->end;
		 block += work->batch.count)
	{
		if (!write_batch(work, block, bgv_question_limit(block, last)))
			break;
		for (int i = 0; i < work->batch.count; i++)
			count_page(work, i, &from_memory);
	}

	/* They are not in place yet, so a survey must not pass over them. */
	restored = work->restored;
	work->restored = NULL;
	if (repair->refusal == NULL && (work->end > start || start == 0))
	{
		finish_file(work, start, last);
		work->has_written |= repair->refusal == NULL;
	}
	work->restored = restored;
	CloseTransientFile(work->new_file);
	if (repair->refusal == NULL)
		repair->pages_from_memory += from_memory;
	for (int i = 0; i < peers->count && repair->refusal != NULL; i++)
		peers->items[i].pages_given = given[i];
}

/* Returns the next block. */
static BlockNumber
take_step(Work *work, BlockNumber block)
{
	const BgvRepair *repair = work->repair;
	BgvSegment segment = {.fork = repair->hold.fork,
						  .segno = block / RELSEG_SIZE};
	int count = bgv_question_limit(block, repair->last);

	if (is_loss(work) && block % RELSEG_SIZE == 0 &&
		bgv_stat_segment(&segment) == ENOENT)
	{
		BlockNumber last =
			Min((uint64) block + RELSEG_SIZE - 1, MaxBlockNumber);

		rebuild_segment(work, block, last);
		return last + 1;
	}
	repair_batch(work, block, count);
	return block + count;
}

static void
check_medium(Work *work, BlockNumber last)
{
	BgvRepair *repair = work->repair;
	BgvBadPage pages[BGV_CHUNK_PAGES];
	int count;

	for (BlockNumber block = repair->first;
		 block <= last && repair->refusal == NULL; block += count)
	{
		count = bgv_question_limit(block, last);
		if (!repair->may_checkpoint)
			bgv_repair_write_out(repair, block, count);
		bgv_repair_read(repair, block, count, &work->batch.witness, pages);
		for (int i = 0; i < count; i++)
		{
			if (was_restored(work, block + i)
					? pages[i].state != BGV_PAGE_SOUND
					: bgv_state_is_bad(pages[i].state))
				bgv_repair_refuse(
					repair,
					"Block %u was written back, but still reads as damaged. The storage is failing.",
					block + i);
		}
	}
}

void
bgv_repair_on_primary(BgvRepair *repair)
{
	Work *work = palloc0(sizeof(Work));
	BlockNumber block = repair->first;

	work->repair = repair;
	work->end = InvalidBlockNumber;
	work->scratch = AllocSetContextCreate(repair->memory, "bgverify batch",
										  ALLOCSET_DEFAULT_SIZES);
	work->supply = (BgvSupply){
		.found_at =
			Min(bgv_wal_record_end(repair->finding->wal_end), bgv_wal_flush()),
		.scan = {repair->hold.fork, block, repair->last, repair->memory}};
	while (block <= repair->last && block < work->end &&
		   repair->refusal == NULL)
		block = take_step(work, block);
	(void) bgv_wal_flush();
	if (work->change != NULL)
		refuse_block(
			work, work->changed, work->change,
			"The server has changed it since the damage, and so has every standby: only a backup from before then has what it held.");
	if (repair->finding->was_written_over)
		bgv_repair_refuse(
			repair,
			"Some block has been written over, with no proof that what it held is back. Only a backup from before the damage has that.");
	if (!work->has_written)
		bgv_repair_refuse(
			repair,
			"The pages no longer read as damaged, so nothing was written. bgverify.verify_relation() closes the finding if nothing is lost.");
	if (repair->refusal != NULL)
		return;
	if (repair->may_checkpoint)
		RequestCheckpoint(
			CHECKPOINT_IMMEDIATE | CHECKPOINT_FORCE | CHECKPOINT_WAIT |
			(repair->hold.owner.rules.unlogged ? CHECKPOINT_FLUSH_ALL : 0));
	if (work->end > 0)
		check_medium(work, Min(repair->last, work->end - 1));
}
