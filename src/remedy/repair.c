/*
 * repair.c
 *	  Repairs a finding's pages from shared buffers or the OS cache.  Runs in
 *	  the session that asks for it, and never otherwise.
 *
 * No byte is put into a buffer or a file here.  The server's own buffer is
 * marked dirty and logged, and a checkpoint writes it.  So a failure at any
 * step leaves the page either as it was or on its way to being right, and
 * concurrent updates need no more than the buffer's lock.
 *
 * A dirty buffer that the server cannot write fails every checkpoint from then
 * on, so whatever would stop that write is a reason to refuse.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/relation.h"
#include "access/xloginsert.h"
#include "postmaster/bgwriter.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "compat.h"
#include "db/owner.h"
#include "db/transaction.h"
#include "io/walposition.h"
#include "judge/copies.h"
#include "judge/restored.h"
#include "page/mask.h"
#include "remedy/repair.h"
#include "state/evidence.h"
#include "state/fingerprints.h"
#include "state/store.h"
#include "state/strictreads.h"

typedef struct Repair
{
	const BgvFinding *finding;
	MemoryContext memory;
	BgvRules rules;
	BgvWitness witness; /* of the block in hand */
	bool met_written_over;
	int written;
	bool was_written[BGV_MAX_REPAIR_PAGES]; /* from the first block on */
	const char *refusal;
} Repair;

static void
refuse(Repair *repair, BlockNumber block, const char *objection)
{
	repair->refusal = MemoryContextStrdup(
		repair->memory,
		psprintf("Block %u cannot be repaired: %s.", block, objection));
}

/* Reads the medium.  Returns false if the page is not bad there. */
static bool
read_bad_page(Repair *repair, BlockNumber block, BgvBadPage *bad)
{
	BgvQuestion question = {.rules = repair->rules,
							.states =
								BGV_BAD_STATES | BGV_STATE_BIT(BGV_PAGE_ZERO),
							.mode = BGV_READ_DIRECT};
	BgvAnswer answer;

	if (repair->rules.logged)
		question.witness = bgv_witness_look_up(&repair->finding->fork, block,
											   repair->finding->names.relid,
											   true, &repair->witness);
	bgv_confirm(&repair->finding->fork, block, 1, &question, &answer);
	*bad = bgv_bad_page(&question, &answer, 0);
	if (bad->state == BGV_PAGE_SOUND &&
		repair->finding->kind == BGV_KIND_LOST_WRITE &&
		bgv_page_lsn(bad->image) <= repair->finding->stale_lsn)
		bad->state = BGV_PAGE_STALE;
	return bad->state != BGV_PAGE_SOUND;
}

/*
 * With no buffer, the server reads the OS cache's copy and checks it itself.
 * If that copy has been evicted meanwhile, the read fails and changes nothing.
 */
static Buffer
pin_copy(Relation relation, const BgvBadPage *bad)
{
	Buffer buffer = bgv_buffer_pin(&bad->fork, bad->block);

	if (buffer == InvalidBuffer && bad->cache_is_good)
		buffer = ReadBuffer(relation, bad->block);
	return buffer;
}

/*
 * An image replaces the page on every standby and in crash recovery, so it is
 * logged only where WAL and page are known to agree.  A sequence's WAL runs
 * ahead of its page: an image would move it back, and values would be drawn
 * twice.  Without an image a crash may undo the repair, but no more.
 */
static bool
needs_image(Relation relation, const BgvBadPage *bad)
{
	return RelationNeedsWAL(relation) &&
		   bgv_page_has_fingerprint(bad->layout, bad->block);
}

static const char *
write_back(Relation relation, const BgvBadPage *bad)
{
	Buffer buffer = pin_copy(relation, bad);
	const char *objection;

	if (buffer == InvalidBuffer)
		return "its good copy has just left memory";

	/* Judged again, as only this lock keeps the buffer as it is. */
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	objection = bgv_buffer_objection(bad, BufferGetPage(buffer),
									 bgv_buffer_pinned_state(buffer));

	/* Before it writes a buffer, the server flushes WAL up to its LSN. */
	if (objection == NULL && RelationIsPermanent(relation) &&
		bgv_page_lsn(BufferGetPage(buffer)) > bgv_wal_end())
		objection = "its buffer has an LSN past the end of WAL";
	if (objection == NULL)
	{
		START_CRIT_SECTION();
		MarkBufferDirty(buffer);
		if (needs_image(relation, bad))
			log_newpage_buffer(buffer, false);
		END_CRIT_SECTION();
	}
	UnlockReleaseBuffer(buffer);
	return objection;
}

/*
 * To reach a block, the server opens each segment up to its own for writing,
 * and requires the earlier ones to be exactly full.
 */
static const char *
segments_objection(const BgvFork *fork, BlockNumber block)
{
	for (uint32 segno = 0; segno <= block / RELSEG_SIZE; segno++)
	{
		BgvSegment segment = {.fork = *fork, .segno = segno};
		char path[BGV_PATH_SIZE];

		bgv_segment_path(fork, segno, path);
		if (access(path, R_OK | W_OK) != 0)
			return psprintf("the server cannot write to file \"%s\": %m", path);
		if (segno < block / RELSEG_SIZE &&
			(bgv_stat_segment(&segment) != 0 || segment.blocks != RELSEG_SIZE))
			return psprintf(
				"the server cannot write past file \"%s\", which is not exactly full",
				path);
	}
	return NULL;
}

/* A merged finding spans pages that were never accused, and may be zero. */
static bool
needs_repair(Repair *repair, BlockNumber block, BgvBadPage *bad)
{
	const BgvFinding *finding = repair->finding;

	return read_bad_page(repair, block, bad) &&
		   (bad->state != BGV_PAGE_ZERO || !finding->has_gaps ||
			finding->kind == BGV_KIND_ZEROED_PAGE ||
			repair->was_written[block - finding->first]);
}

static bool
was_written_over(const Repair *repair, const BgvBadPage *page)
{
	return page->state == BGV_PAGE_SOUND &&
		   !bgv_page_is_back(repair->finding, &repair->rules, page->witness,
							 page->image, page->block);
}

/* With no relation, only sees whether every page could be written back. */
static void
go_through_pages(Repair *repair, Relation relation)
{
	const BgvFinding *finding = repair->finding;

	for (BlockNumber block = finding->first;
		 block <= finding->last && repair->refusal == NULL; block++)
	{
		const char *objection;
		PGAlignedBlock good;
		BgvBadPage bad;

		CHECK_FOR_INTERRUPTS();
		if (!needs_repair(repair, block, &bad))
		{
			repair->met_written_over |=
				relation == NULL && was_written_over(repair, &bad);
			continue;
		}
		if (bgv_find_copy(&bad, good.data, &objection) != BGV_COPY_NONE)
			objection = segments_objection(&bad.fork, block);
		if (objection == NULL && relation != NULL)
		{
			if (bad.state != BGV_PAGE_UNREADABLE && bad.state != BGV_PAGE_ZERO)
				bgv_evidence_keep(finding->id, block, bad.image);
			objection = write_back(relation, &bad);
			repair->written += objection == NULL;
			repair->was_written[block - finding->first] = objection == NULL;
		}
		if (objection != NULL)
			refuse(repair, block, objection);
	}
}

static void
write_pages(void *argument)
{
	Repair *repair = argument;
	Relation relation =
		try_relation_open(repair->finding->names.relid, RowExclusiveLock);
	BgvFork fork =
		relation != NULL ? bgv_class_fork(relation->rd_rel) : (BgvFork){0};

	if (relation == NULL || !bgv_same_relation(&fork, &repair->finding->fork))
	{
		repair->refusal =
			"The relation has been dropped or rewritten, so its damaged file is no longer in use.";
		return;
	}
	repair->rules = bgv_class_rules(relation->rd_rel);

	/* A failed read must not make a buffer of the damage. */
	bgv_make_reads_strict();
	go_through_pages(repair, NULL);
	go_through_pages(repair, relation);
}

static const char *
reason_not_to_try(const BgvFinding *finding)
{
	if (!bgv_node_can_repair())
		return "A standby cannot be repaired in place. Rebuild it from the primary.";
	if (finding->source != BGV_SOURCE_PAGES ||
		!OidIsValid(finding->names.relid))
		return "Only damaged pages of a known relation can be repaired from memory.";
	if (OidIsValid(finding->fork.database) &&
		finding->fork.database != MyDatabaseId)
		return psprintf(
			"The finding is in database \"%s\". Connect to it, create the extension if it lacks it, and call repair() there.",
			finding->names.datname);
	if (finding->last - finding->first >= BGV_MAX_REPAIR_PAGES)
		return psprintf("The finding spans more than %d pages.",
						BGV_MAX_REPAIR_PAGES);
	return NULL;
}

static void
check_medium(Repair *repair)
{
	const BgvFinding *finding = repair->finding;

	for (BlockNumber block = finding->first;
		 block <= finding->last && repair->refusal == NULL; block++)
	{
		BgvBadPage bad;

		if (needs_repair(repair, block, &bad))
			repair->refusal = psprintf(
				"Block %u was written back, but still reads as damaged. The storage is failing.",
				block);
	}
}

/* "detail" says what was done, or why not. */
bool
bgv_repair(const BgvFinding *finding, const char **detail)
{
	Repair repair = {.finding = finding,
					 .memory = CurrentMemoryContext,

					 .refusal = reason_not_to_try(finding)};
	ErrorData *error = repair.refusal == NULL
						   ? bgv_run_in_transaction(write_pages, &repair)
						   : NULL;

	if (error != NULL)
		ReThrowError(error);
	if (repair.refusal == NULL && repair.written == 0)
		repair.refusal =
			"The pages no longer read as damaged, so nothing was written. bgverify.verify_relation() closes the finding if nothing is lost.";
	if (repair.refusal == NULL)
	{
		RequestCheckpoint(CHECKPOINT_IMMEDIATE | CHECKPOINT_FORCE |
						  CHECKPOINT_WAIT |
						  (repair.rules.unlogged ? CHECKPOINT_FLUSH_ALL : 0));
		check_medium(&repair);
	}
	if (repair.refusal == NULL &&
		(repair.met_written_over || finding->was_written_over))
		repair.refusal =
			"The damaged pages were written back, but some block had been written over, with no proof that what it held is back.";
	*detail = repair.refusal;
	if (repair.refusal != NULL)
		return false;
	bgv_store_close(finding, BGV_CLOSED_REPAIRED);
	*detail = psprintf(
		"Wrote %d page%s back from memory; after a checkpoint, the disk holds a good copy.",
		repair.written, repair.written == 1 ? "" : "s");
	return true;
}
