/*
 * truncation.c
 *	  Zero pages and short files are legal, but only vacuum turns data into
 *	  them, and it leaves traces.  Runs in readers, and again under the
 *	  relation's lock, which keeps vacuum from truncating meanwhile.
 *
 * Vacuum truncates only pages with no line pointer in use, and a page that it
 * empties it also marks all-visible.  That makes a visibility map if there was
 * none and, unlike the truncation itself, raises the map page's LSN whatever
 * the settings, on standbys too.
 *
 * Without the lock an answer can be a proof that no longer holds, which only
 * raises a suspect.  It cannot be a false excuse: a trace never goes away.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "io/buffers.h"
#include "page/vismap.h"
#include "sweep/truncation.h"

/* This many pages after a gap are asked for their age, then ever fewer. */
#define NEAR_PROBES 32

bool
bgv_read_map_page(const BgvFork *heap, BlockNumber heap_block, char *page)
{
	BgvFork map = bgv_other_fork(heap, VISIBILITYMAP_FORKNUM);

	return bgv_current_page(&map, heap_block / BGV_VM_BLOCKS_PER_PAGE, page) ==
		   BGV_PAGE_SOUND;
}

static bool
is_unchanged_since(const char *page, XLogRecPtr position)
{
	return bgv_page_lsn(page) != InvalidXLogRecPtr &&
		   bgv_page_lsn(page) <= position;
}

/* Truncation takes every later page and row, so an old one rules it out. */
static bool
old_page_follows(const BgvFork *fork, BlockNumber block, XLogRecPtr seen_after,
				 TransactionId horizon)
{
	PGAlignedBlock page;

	for (uint64 distance = 1; block + distance <= MaxBlockNumber;
		 distance += distance < NEAR_PROBES ? 1 : distance / 2)
	{
		BgvPageState state =
			bgv_current_page(fork, block + distance, page.data);

		if (state == BGV_PAGE_ABSENT)
			break;
		if (state == BGV_PAGE_SOUND &&
			(is_unchanged_since(page.data, seen_after) ||
			 bgv_page_has_row_before(page.data, horizon)))
			return true;
	}
	return false;
}

/* Invalid once it is too old to be compared with the IDs in new rows. */
TransactionId
bgv_witness_horizon(const BgvWitness *witness)
{
	uint64 age = U64FromFullTransactionId(ReadNextFullTransactionId()) -
				 U64FromFullTransactionId(witness->horizon);

	return age < PG_INT32_MAX / 2 ? XidFromFullTransactionId(witness->horizon)
								  : InvalidTransactionId;
}

/*
 * A pass saw data in this block, after that position and after the end of all
 * transactions before the horizon.  Must the data still be there?
 */
BgvProof
bgv_rule_out_truncation(const BgvFork *fork, const BgvRules *rules,
						BlockNumber block, XLogRecPtr seen_after,
						TransactionId horizon)
{
	BgvSegment map = {.fork = bgv_other_fork(fork, VISIBILITYMAP_FORKNUM)};
	PGAlignedBlock page;

	if (XLogRecPtrIsInvalid(seen_after) || !rules->logged)
		return (BgvProof){0};
	if (rules->never_empty ||
		(!rules->had_map && bgv_stat_segment(&map) == ENOENT) ||
		old_page_follows(fork, block, seen_after, horizon))
		return (BgvProof){"an earlier pass saw data there", BGV_ERROR};
	if (bgv_read_map_page(fork, block, page.data) &&
		is_unchanged_since(page.data, seen_after))
		return (BgvProof){
			"an earlier pass saw data there, and no vacuum seems to have truncated the table since",
			BGV_WARNING};
	return (BgvProof){0};
}

/* For a block that is zero or absent.  The witness may be NULL. */
BgvProof
bgv_witness_proves_loss(const BgvWitness *witness, const BgvFork *fork,
						const BgvRules *rules, BlockNumber block)
{
	BgvFingerprint seen = bgv_witness_print(witness, block);
	BgvProof proof = {0};

	if (bgv_print_has(seen, BGV_PRINT_HAS_DATA))
		proof = bgv_rule_out_truncation(fork, rules, block, witness->redo,
										bgv_witness_horizon(witness));

	/*
	 * Format 1 of the ledger, which had no sums, counted empty pages as data.
	 * Their truncation stamps the map only where hints are logged.
	 */
	if (proof.severity == BGV_WARNING &&
		!bgv_print_has(seen, BGV_PRINT_HAS_SUMS) &&
		(!DataChecksumsEnabled() || RecoveryInProgress()))
		return (BgvProof){0};
	return proof;
}
