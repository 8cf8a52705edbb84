/*
 * merge.c
 *	  When two findings are one, and what that one then knows.  Pure functions,
 *	  which the store calls under its lock.
 */
#include "postgres.h"

#include "access/transam.h"

#include "state/merge.h"
#include "state/store.h"
#include "text.h"

/*
 * One page of noise in 65,535 has the right checksum and fails only on its
 * header.  It must not split the finding around it.
 */
static int
group_of(const BgvFinding *finding)
{
	int kind =
		finding->kind == BGV_KIND_HEADER ? BGV_KIND_CHECKSUM : finding->kind;

	return (kind * BGV_SOURCES + (int) finding->source) * BGV_SEVERITIES +
		   (int) finding->severity;
}

/* Findings that are equal here become one where their blocks touch. */
int
bgv_compare_groups(const BgvFinding *a, const BgvFinding *b)
{
	int order = bgv_fork_compare(&a->fork, &b->fork);

	if (order == 0)
		order = group_of(a) - group_of(b);
	if (order == 0 && !OidIsValid(a->fork.number))
		order = strcmp(a->path, b->path);
	return order;
}

bool
bgv_finding_reaches(const BgvFinding *earlier, const BgvFinding *later)
{
	return (uint64) earlier->last + 1 >= later->first;
}

/* No horizon means no proof for pages, but no future ID in a deep finding. */
static TransactionId
merged_horizon(const BgvFinding *a, const BgvFinding *b)
{
	if (a->source == BGV_SOURCE_DEEP && (!TransactionIdIsValid(a->horizon) ||
										 !TransactionIdIsValid(b->horizon)))
		return Max(a->horizon, b->horizon);
	return TransactionIdPrecedes(b->horizon, a->horizon) ? b->horizon
														 : a->horizon;
}

/* Takes over all but the blocks.  A proof must hold for both parts. */
void
bgv_finding_absorb(BgvFinding *target, const BgvFinding *seen)
{
	bool whole = seen->first <= target->first && seen->last >= target->last;

	/* Nobody has acknowledged the blocks that it gains. */
	if (seen->acknowledged_at == 0 &&
		(seen->first < target->first || seen->last > target->last))
		target->acknowledged_at = 0;
	target->has_gaps |= seen->has_gaps || !bgv_finding_reaches(target, seen) ||
						!bgv_finding_reaches(seen, target);
	target->fate = seen->fate == BGV_FATE_ON_DISK ? seen->fate : target->fate;
	target->wal_end = Min(target->wal_end, seen->wal_end);
	target->redo = Min(target->redo, seen->redo);
	target->horizon = merged_horizon(target, seen);
	target->stale_lsn = Max(target->stale_lsn, seen->stale_lsn);
	target->had_copy &= seen->had_copy;
	target->exposed |= seen->exposed;
	target->found_on_standby &= seen->found_on_standby;
	target->was_written_over |= seen->was_written_over;
	if (!target->was_written_over)
		bgv_landmarks_merge(&target->landmarks, &seen->landmarks);

	/* Only the first look at a missing file has the ledger's word. */
	if (BlockNumberIsValid(seen->first))
		target->held_no_data &= seen->held_no_data;
	target->copy =
		whole ? seen->copy : bgv_combine_copies(target->copy, seen->copy);
	if (whole)
		BGV_COPY_TEXT(target->detail, seen->detail);
}

/* Stands for all that find no room. */
BgvFinding
bgv_overflow_finding(const BgvFinding *cause)
{
	BgvFinding finding = {
		.kind = BGV_KIND_READ_ERROR,
		.severity = BGV_ERROR,
		.source = BGV_SOURCE_OVERFLOW,
		.first = InvalidBlockNumber,
		.last = InvalidBlockNumber,
		.path = ".",
	};

	BGV_PRINT_TEXT(
		finding.detail,
		"%d findings are open, and there is no room for more; the latest left out is %s in %s",
		BGV_MAX_OPEN, bgv_kinds[cause->kind].name, cause->path);
	return finding;
}
