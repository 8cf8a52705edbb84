/*
 * restored.c
 *	  The proofs that a sound page, where there was damage, has lost nothing.
 *	  Runs in rechecks and in repair().
 *
 * Such a page was put back by the user, or written by the server from a good
 * buffer, or made by the server out of the damage.  The last hides the loss
 * under a good checksum, so each rule here must exclude it.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "judge/restored.h"
#include "state/strictreads.h"

/* Has the server refused the damaged pages whenever it tried to read them? */
bool
bgv_damage_stayed_out(const BgvFinding *finding)
{
	return bgv_kinds[finding->kind].server_rejects && !finding->exposed &&
		   bgv_reads_were_strict();
}

/* The server has not written it since the finding, so someone else has. */
static bool
was_put_back(const BgvFinding *finding, const BgvRules *rules, XLogRecPtr lsn)
{
	if (bgv_kinds[finding->kind].needs_fingerprint)
		return false;
	if (bgv_damage_stayed_out(finding))
		return lsn <= finding->wal_end;

	/* Some changes leave no LSN behind. */
	if (rules->unlogged || (!rules->logged && XLogRecPtrIsInvalid(lsn)))
		return false;

	/*
	 * A hint gives a page a good checksum too, and raises its LSN only if that
	 * is from before the last checkpoint.
	 */
	return lsn <= (bgv_kinds[finding->kind].server_rejects ? finding->redo
														   : finding->wal_end);
}

/*
 * Where the damage was a blank page, or never got into a buffer, the server's
 * page stems from a good copy or else from zeros.
 */
static bool
stems_from_good_copy(const BgvFinding *finding, const BgvRules *rules,
					 const char *page)
{
	bool stayed_out = bgv_damage_stayed_out(finding);

	if (!stayed_out && !bgv_kinds[finding->kind].is_blank)
		return false;

	/* Redo cannot change a blank page, except by making all of it anew. */
	if (RecoveryInProgress() || (stayed_out && finding->had_copy))
		return true;
	return rules->layout == BGV_LAYOUT_HEAP &&
		   bgv_page_has_row_before(page, finding->horizon);
}

/* For a page that is sound and not blank.  The witness may be NULL. */
bool
bgv_page_is_back(const BgvFinding *finding, const BgvRules *rules,
				 const BgvWitness *witness, const char *page, BlockNumber block)
{
	XLogRecPtr lsn = bgv_page_lsn(page);
	bool was_stale = !XLogRecPtrIsInvalid(finding->stale_lsn);

	if (bgv_landmarks_show_descent(&finding->landmarks, page, block,
								   rules->layout))
		return true;

	/* The last pass may have seen the very page that is out of date. */
	if (was_stale && lsn <= finding->stale_lsn)
		return false;
	if (bgv_witness_compare(witness, page, block, rules->layout) ==
		BGV_WITNESS_AGREES)
		return true;

	/* Newer than the page that was on disk, but older than the lost one. */
	if (was_stale && bgv_landmarks_cover(&finding->landmarks, block))
		return false;
	return was_put_back(finding, rules, lsn) ||
		   stems_from_good_copy(finding, rules, page);
}
