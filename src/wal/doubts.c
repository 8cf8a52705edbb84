/*
 * doubts.c
 *	  Holds back a page that is older than its record, zero or missing, until
 *	  the WAL shows that nothing removed it rightly.  Runs in the sweeper.
 *
 * A truncation is logged before it is done.  So if a read met one, its record
 * lies before the end that the WAL had after that read.  Once the WAL is read
 * that far and the claim still stands, the page was wrong when it was read,
 * whatever happens to it afterwards.
 */
#include "postgres.h"

#include "state/store.h"
#include "state/suspects.h"
#include "wal/blockmap.h"
#include "wal/fresh.h"
#include "wal/walfiles.h"

static XLogRecPtr wait_for;

/* Call after the read. */
void
bgv_doubt_page(int index, BgvPageState found)
{
	BgvFreshBlock *block = bgv_map_block(index);

	block->state = BGV_BLOCK_DOUBTED;
	block->found = found;
	wait_for = bgv_wal_last_record_end();
}

/* How far the WAL must be read for bgv_doubts_raise(); invalid if no need. */
XLogRecPtr
bgv_doubts_wait_for(void)
{
	return wait_for;
}

static bool
is_doubted(const BgvFreshBlock *block)
{
	return block->state == BGV_BLOCK_DOUBTED &&
		   !XLogRecPtrIsInvalid(bgv_map_least_lsn(block));
}

/* Of a missing tail, only the last block of each segment needs a suspect. */
static bool
tail_goes_on(int index)
{
	const BgvFreshBlock *block = bgv_map_block(index);

	return index + 1 < bgv_map_count() && block[1].fork == block->fork &&
		   block[1].block / RELSEG_SIZE == block->block / RELSEG_SIZE &&
		   is_doubted(&block[1]) && block[1].found == BGV_PAGE_ABSENT;
}

static void
raise_suspect(int index)
{
	const BgvFreshBlock *block = bgv_map_block(index);
	BgvSuspect suspect = {.suspicion = BGV_SUSPECT_STALE,
						  .fork = bgv_map_fork(block)->fork,
						  .first = block->block,
						  .last = block->block,
						  .least_lsn = bgv_map_least_lsn(block)};
	bool covered;

	if (block->found == BGV_PAGE_ABSENT)
	{
		if (tail_goes_on(index))
			return;
		suspect.suspicion = BGV_SUSPECT_SEGMENTS;
		bgv_suspects_add(bgv_pass_suspects(), &suspect);
		suspect.suspicion = BGV_SUSPECT_TAIL;
	}
	else if (bgv_store_covered(&suspect.fork, block->block, 1, 0, &covered))
		return;
	else if (block->found == BGV_PAGE_ZERO)
	{
		/* Any LSN will do, and so neighbours join. */
		suspect.suspicion = BGV_SUSPECT_ZEROS;
		suspect.least_lsn = BGV_ANY_LSN;
	}
	bgv_suspects_add(bgv_pass_suspects(), &suspect);
}

/* Those that find no room among the suspects stay for the next call. */
void
bgv_doubts_raise(void)
{
	for (int i = 0; i < bgv_map_count(); i++)
	{
		BgvFreshBlock *block = bgv_map_block(i);

		if (block->state != BGV_BLOCK_DOUBTED)
			continue;
		if (bgv_suspects_crowded(bgv_pass_suspects()))
			return;
		if (is_doubted(block))
			raise_suspect(i);
		bgv_map_settle(block);
	}
	wait_for = InvalidXLogRecPtr;
}
