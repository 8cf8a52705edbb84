/*
 * loss.c
 *	  Zero pages and short files are legal, so a loss needs a witness: the
 *	  visibility map, a buffer, or an earlier pass.  Runs under the relation's
 *	  lock, which keeps vacuum from truncating meanwhile.
 *
 * The lock does not keep the relation from growing, or its pages from being
 * written.  So witnesses are heard before the file is read or measured:
 *
 * - A file is extended before any buffer of the new block exists, and so before
 *   the map can mark it.  A size taken after the map was read includes it.
 * - A marked block may still be zero on disk, but its buffer is then dirty, and
 *   stays so until the write has ended.  bgv_confirm() looks at the buffer
 *   before each read: if that was clean or gone, the read sees the write.
 * - A buffer that was clean when it was copied had been written, or was read.
 *
 * In the other order, a block that is added or written in between would seem
 * to be lost.
 */
#include "postgres.h"

#include "io/buffers.h"
#include "io/walk.h"
#include "judge/loss.h"
#include "page/vismap.h"
#include "state/store.h"
#include "text.h"

static const BgvProof map_proof = {
	"the visibility map shows that there was data", BGV_ERROR};

/* Why the suspect's blocks, which once had data, must have it still. */
BgvProof
bgv_prove_from_history(const BgvSuspect *suspect, const BgvOwner *owner)
{
	/* The sweeper has seen from the WAL that nothing truncated them. */
	if (!XLogRecPtrIsInvalid(suspect->least_lsn) && owner->rules.logged)
		return (BgvProof){"the WAL shows that there was data", BGV_ERROR};
	if (suspect->seen_relid != owner->names.relid)
		return (BgvProof){0};
	return bgv_rule_out_truncation(&suspect->fork, &owner->rules, suspect->last,
								   suspect->seen_lsn, suspect->horizon);
}

/* For each of these blocks, why it must not be zero, whatever passes saw. */
void
bgv_prove_zeros(const BgvFork *fork, const BgvOwner *owner, BlockNumber first,
				int count, BgvProof *proofs)
{

	PGAlignedBlock map;
	PGAlignedBlock buffer;
	bool have_map = false;

	for (int i = 0; i < count; i++)
	{
		BlockNumber block = first + i;

		if (owner->rules.layout == BGV_LAYOUT_HEAP &&
			(i == 0 || block % BGV_VM_BLOCKS_PER_PAGE == 0))
			have_map = bgv_read_map_page(fork, block, map.data);
		if (block == 0 && owner->rules.never_empty)
			proofs[i] = (BgvProof){
				"the first page of an index or sequence is always in use",
				BGV_ERROR};
		else if (have_map && bgv_vm_is_set(map.data, block))
			proofs[i] = map_proof;
		else if (owner->rules.logged &&
				 bgv_buffer_copy(fork, block, buffer.data) ==
					 BGV_BUFFER_CLEAN &&
				 bgv_page_header(buffer.data)->pd_lower > SizeOfPageHeaderData)
			proofs[i] = (BgvProof){"its clean buffer holds data", BGV_ERROR};
		else
			proofs[i] = (BgvProof){0};
	}
}

/* The blocks up to the end of the last segment that has any, or -1. */
static int64
fork_size(const BgvFork *fork, BlockNumber expected_last)
{
	BgvListing listing = {0};
	int64 size = 0;

	bgv_walk_fork(&listing, fork, expected_last / RELSEG_SIZE + 1);
	if (listing.count == 0 || listing.segments[0].segno != 0)
		return -1;
	for (int i = 0; i < listing.count; i++)
	{
		if (listing.segments[i].blocks > 0)
			size = (int64) bgv_segment_start(&listing.segments[i]) +
				   listing.segments[i].blocks;
	}
	return size;
}

/* The suspect's last block is the last that should hold data. */
void
bgv_examine_tail(const BgvSuspect *suspect, const BgvOwner *owner)
{
	PGAlignedBlock map;
	bool mapped = owner->rules.layout == BGV_LAYOUT_HEAP &&
				  bgv_read_map_page(&suspect->fork, suspect->last, map.data) &&
				  bgv_vm_is_set(map.data, suspect->last);
	int64 size = fork_size(&suspect->fork, suspect->last);
	BgvFinding finding;
	BgvProof proof;

	/* A missing file, and an empty index, are for bgv_examine_segments(). */
	if (size < 0 || size > suspect->last ||
		(size == 0 && owner->rules.never_empty))
		return;
	proof = mapped ? map_proof : bgv_prove_from_history(suspect, owner);
	if (proof.reason == NULL)
		return;
	bgv_finding_init(&finding, BGV_KIND_FILE_SIZE, BGV_SOURCE_TAIL,
					 &suspect->fork, size, suspect->last);
	finding.severity = proof.severity;
	if (!XLogRecPtrIsInvalid(suspect->least_lsn))
		finding.stale_lsn = BGV_ANY_LSN;
	finding.names = owner->names;

	BGV_PRINT_TEXT(finding.detail,
				   "the relation ends before block " INT64_FORMAT
				   ", but %s up to block %u",
				   size,
				   mapped || !XLogRecPtrIsInvalid(suspect->least_lsn)
					   ? proof.reason
					   : "an earlier pass saw data",
				   suspect->last);
	bgv_store_record(&finding);
}
