/*
 * records.c
 *	  Enters a record's blocks into the map, and its truncations and drops.
 *	  Runs in the sweeper.
 *
 * As a rule, a record's blocks are dirtied before it is inserted, and stamped
 * with its LSN.  So a checkpoint that begins after it leaves each on disk with
 * at least that LSN.  This file knows the exceptions.  A type of record that
 * it does not know, another extension's above all, claims nothing.
 */
#include "postgres.h"

#include "access/ginxlog.h"
#include "access/gistxlog.h"
#include "access/hash_xlog.h"
#include "access/heapam_xlog.h"
#include "access/nbtxlog.h"
#include "access/spgxlog.h"
#include "access/xact.h"
#include "catalog/pg_control.h"
#include "catalog/storage_xlog.h"

#include "compat.h"
#include "page/header.h"
#include "wal/blockmap.h"
#include "wal/records.h"

/* The resource managers whose records follow the rule. */
static const BgvLayout layouts[RM_MAX_ID + 1] = {
	[RM_HEAP_ID] = BGV_LAYOUT_HEAP,		[RM_HEAP2_ID] = BGV_LAYOUT_HEAP,
	[RM_BTREE_ID] = BGV_LAYOUT_BTREE,	[RM_HASH_ID] = BGV_LAYOUT_HASH,
	[RM_GIN_ID] = BGV_LAYOUT_GIN,		[RM_GIST_ID] = BGV_LAYOUT_GIST,
	[RM_SPGIST_ID] = BGV_LAYOUT_SPGIST, [RM_BRIN_ID] = BGV_LAYOUT_BRIN,
	[RM_SEQ_ID] = BGV_LAYOUT_SEQUENCE,
};

typedef struct Exception
{
	RmgrId manager;
	uint8 type;
	uint8 first_block_id;
	uint8 last_block_id;
	BgvClaim claim;
} Exception;

/* The first that matches holds. */
static const Exception exceptions[] = {
	/*
	 * Whoever reuses a free index page initializes it first.  If it then fails
	 * or tries elsewhere, the buffer may still be dirty, and is written blank.
	 */
	{RM_BTREE_ID, XLOG_BTREE_UNLINK_PAGE, 0, 0, BGV_CLAIM_FREED},
	{RM_BTREE_ID, XLOG_BTREE_UNLINK_PAGE_META, 0, 0, BGV_CLAIM_FREED},
	{RM_GIN_ID, XLOG_GIN_DELETE_PAGE, 0, 0, BGV_CLAIM_FREED},
	{RM_GIN_ID, XLOG_GIN_DELETE_LISTPAGE, 1, XLR_MAX_BLOCK_ID, BGV_CLAIM_FREED},
	{RM_GIST_ID, XLOG_GIST_PAGE_DELETE, 0, 0, BGV_CLAIM_FREED},
	{RM_HASH_ID, XLOG_HASH_SQUEEZE_PAGE, 2, 2, BGV_CLAIM_FREED},
	{RM_SPGIST_ID, XLOG_SPGIST_VACUUM_LEAF, 0, 0, BGV_CLAIM_FREED},
	{RM_SPGIST_ID, XLOG_SPGIST_VACUUM_ROOT, 0, 0, BGV_CLAIM_FREED},
	{RM_SPGIST_ID, XLOG_SPGIST_VACUUM_REDIRECT, 0, 0, BGV_CLAIM_FREED},

	/* These are registered only to be locked, or stamped but not dirtied. */
	{RM_HASH_ID, XLOG_HASH_DELETE, 0, 0, BGV_CLAIM_NONE},
	{RM_HASH_ID, XLOG_HASH_MOVE_PAGE_CONTENTS, 0, 0, BGV_CLAIM_NONE},
	{RM_HASH_ID, XLOG_HASH_SQUEEZE_PAGE, 0, XLR_MAX_BLOCK_ID, BGV_CLAIM_NONE},
	{RM_HASH_ID, XLOG_HASH_ADD_OVFL_PAGE, 2, XLR_MAX_BLOCK_ID, BGV_CLAIM_NONE},

	/* The heap page is stamped only where hints are logged. */
	{RM_HEAP2_ID, XLOG_HEAP2_VISIBLE, 0, XLR_MAX_BLOCK_ID, BGV_CLAIM_NONE},
};

static BgvFork
fork_of(const RelFileLocator *locator, ForkNumber fork)
{
	return (BgvFork){BGV_LOCATOR_PARTS(locator), fork};
}

static uint8
type_of(XLogReaderState *record)
{
	return XLogRecGetInfo(record) & XLR_RMGR_INFO_MASK;
}

/*
 * Images are logged by code that may write the page first, as GiST's sorted
 * build did up to 16, so they do not give its LSN.  An empty one gives nothing:
 * it may be a page of zeros, or the end of a hash index that is logged before
 * the file grows, which a full disk prevents.
 */
static BgvClaim
claim_of_image(XLogReaderState *record, uint8 id)
{
	const DecodedBkpBlock *block = XLogRecGetBlock(record, id);
	PGAlignedBlock page;
	LocationIndex lower = 0;

	if (block->has_image && block->hole_length > 0)
		lower = block->hole_offset;
	else if (block->has_image && RestoreBlockImage(record, id, page.data) &&
			 !PageIsNew(page.data))
		lower = bgv_page_header(page.data)->pd_lower;
	return lower > SizeOfPageHeaderData ? BGV_CLAIM_EXISTS : BGV_CLAIM_FREED;
}

/* For a block of a main fork; the maps and init forks go their own ways. */
static BgvClaim
claim_of(XLogReaderState *record, uint8 id)
{
	RmgrId manager = XLogRecGetRmid(record);
	uint8 type = type_of(record);

	if (manager == RM_XLOG_ID && type == XLOG_FPI)
		return claim_of_image(record, id);

	/* That includes the image for a hint, whose LSN a race can leave unset. */
	if (layouts[manager] == BGV_LAYOUT_UNKNOWN)
		return BGV_CLAIM_NONE;
	if (manager == RM_HEAP_ID)
		return BGV_CLAIM_LSN;
	for (const Exception *exception = exceptions;
		 exception < exceptions + lengthof(exceptions); exception++)
	{
		if (exception->manager == manager && exception->type == type &&
			id >= exception->first_block_id && id <= exception->last_block_id)
			return exception->claim;
	}
	return BGV_CLAIM_LSN;
}

static void
cut(XLogReaderState *record, const RelFileLocator *locator, BlockNumber block)
{
	BgvFork fork = fork_of(locator, MAIN_FORKNUM);

	bgv_map_cut(&fork, block, record->EndRecPtr);
}

static void
note_storage(XLogReaderState *record)
{
	const xl_smgr_create *create = (void *) XLogRecGetData(record);
	const xl_smgr_truncate *truncate = (void *) XLogRecGetData(record);

	if (type_of(record) == XLOG_SMGR_CREATE && create->forkNum == MAIN_FORKNUM)
		cut(record, &create->BGV_LOCATOR_FIELD, 0);
	else if (type_of(record) == XLOG_SMGR_TRUNCATE &&
			 (truncate->flags & SMGR_TRUNCATE_HEAP))
		cut(record, &truncate->BGV_LOCATOR_FIELD, truncate->blkno);
}

static void
note_transaction(XLogReaderState *record)
{
	uint8 type = XLogRecGetInfo(record) & XLOG_XACT_OPMASK;
	void *data = XLogRecGetData(record);

	if (type == XLOG_XACT_COMMIT || type == XLOG_XACT_COMMIT_PREPARED)
	{
		xl_xact_parsed_commit commit;

		ParseCommitRecord(XLogRecGetInfo(record), data, &commit);
		for (int i = 0; i < commit.nrels; i++)
			cut(record, &commit.BGV_DROPPED_FIELD[i], 0);
	}
	else if (type == XLOG_XACT_ABORT || type == XLOG_XACT_ABORT_PREPARED)
	{
		xl_xact_parsed_abort abort;

		ParseAbortRecord(XLogRecGetInfo(record), data, &abort);
		for (int i = 0; i < abort.nrels; i++)
			cut(record, &abort.BGV_DROPPED_FIELD[i], 0);
	}
}

/* Returns how many of its blocks found no room. */
int
bgv_note_record(XLogReaderState *record)
{
	RmgrId manager = XLogRecGetRmid(record);
	int left_out = 0;

	for (int id = 0; id <= XLogRecMaxBlockId(record); id++)
	{
		const DecodedBkpBlock *block = XLogRecGetBlock(record, id);
		BgvFork fork;

		if (!block->in_use)
			continue;
		fork = fork_of(&block->BGV_LOCATOR_FIELD, block->forknum);
		left_out += !bgv_map_note(
			&fork, block->blkno, layouts[manager],
			fork.fork == MAIN_FORKNUM ? claim_of(record, id) : BGV_CLAIM_NONE,
			record->EndRecPtr);
	}
	if (manager == RM_SMGR_ID)
		note_storage(record);
	else if (manager == RM_XACT_ID)
		note_transaction(record);
	else if (manager == RM_DBASE_ID)
	{
		/* Each of these begins with the database that is made or dropped. */
		bgv_map_cut_database(*(Oid *) XLogRecGetData(record),
							 record->EndRecPtr);
	}
	return left_out;
}
