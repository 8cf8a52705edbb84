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
#include "state/evidence.h"
#include "state/strictreads.h"

/* Has the server refused the damaged pages whenever it tried to read them? */
bool
bgv_damage_stayed_out(const BgvFinding *finding)
{
	return bgv_kinds[finding->kind].server_rejects && !finding->exposed &&
		   bgv_reads_were_strict();
}

/* A former primary may have written over the damage itself. */
bool
bgv_only_redo_has_written(const BgvFinding *finding)
{
	return finding->found_on_standby && !finding->was_written_over &&
		   RecoveryInProgress();
}

/* Is it an older version of the damaged page, as from a backup? */
static bool
predates_damage(const BgvFinding *finding, const BgvRules *rules,
				const char *page, BlockNumber block)
{
	PGAlignedBlock damaged;

	/* With the same checksum, it was the damage that raised the LSN. */
	return finding->kind != BGV_KIND_FUTURE_LSN &&
		   !bgv_kinds[finding->kind].needs_fingerprint &&
		   bgv_kinds[finding->kind].has_evidence &&
		   bgv_evidence_read(&(BgvEvidence){finding->id, block},
							 damaged.data) &&
		   bgv_page_lsn(page) < bgv_page_lsn(damaged.data) &&
		   bgv_page_lsn(damaged.data) <= finding->wal_end &&
		   (!DataChecksumsEnabled() ||
			bgv_page_header(page)->pd_checksum !=
				bgv_page_header(damaged.data)->pd_checksum) &&
		   bgv_pages_share_item(page, damaged.data, rules->layout);
}

/* The server has not written it since the finding, so someone else has. */
static bool
was_put_back(const BgvFinding *finding, const BgvRules *rules, XLogRecPtr lsn)
{
	if (bgv_kinds[finding->kind].needs_fingerprint)
		return false;

	/* Its changes leave no LSN behind. */
	if (rules->unlogged)
		return bgv_damage_stayed_out(finding) &&
			   rules->layout != BGV_LAYOUT_HEAP;
	if (bgv_damage_stayed_out(finding))
		return lsn <= finding->wal_end;
	if (!rules->logged && XLogRecPtrIsInvalid(lsn))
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
					 const char *page, BlockNumber block)
{
	bool stayed_out = bgv_damage_stayed_out(finding);

	if (!stayed_out && !bgv_kinds[finding->kind].is_blank)
		return false;

	/*
	 * Redo cannot change a blank page, except by making all of it anew.  Nor
	 * can anything use an index or a sequence whose first page is blank.
	 */
	if (bgv_only_redo_has_written(finding) ||
		(rules->never_empty && block == 0))
		return true;
	if (rules->layout == BGV_LAYOUT_HEAP)
		return bgv_page_has_row_before(page, finding->horizon);
	return stayed_out && finding->had_copy;
}

/* For a page that is sound and not blank.  The witness may be NULL. */
bool
bgv_page_is_back(const BgvFinding *finding, const BgvRules *rules,
				 const BgvWitness *witness, const char *page, BlockNumber block)
{
	XLogRecPtr lsn = bgv_page_lsn(page);
	bool was_stale = !XLogRecPtrIsInvalid(finding->stale_lsn);

	if (bgv_landmarks_show_descent(&finding->landmarks, page, block,
								   rules->layout, finding->horizon))
		return true;

	/* The last pass may have seen the very page that is out of date. */
	if ((was_stale && lsn <= finding->stale_lsn) ||
		predates_damage(finding, rules, page, block))
		return false;
	if (bgv_witness_compare(witness, page, block, rules->layout) ==
		BGV_WITNESS_AGREES)
		return true;

	/* Newer than the page that was on disk, but older than the lost one. */
	if (was_stale && bgv_landmarks_cover(&finding->landmarks, block))
		return false;
	return was_put_back(finding, rules, lsn) ||
		   stems_from_good_copy(finding, rules, page, block);
}
