/*
 * loss.c
 *	  Zero pages and short files are legal, so a loss needs a witness: the
 *	  visibility map, a buffer, or an earlier pass.  Runs under the relation's
 *	  lock, which keeps vacuum from truncating meanwhile.
 *
 * Witnesses are heard before the file is read.  Each shows that the data
 * existed by then, so a later read that lacks it cannot be a race.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "io/buffers.h"
#include "io/walk.h"
#include "judge/loss.h"
#include "page/vismap.h"
#include "state/store.h"
#include "text.h"

/* How many pages after a gap are asked for their age. */
#define AGE_PROBES 32

static const BgvProof map_proof = {
	"the visibility map shows that there was data", BGV_ERROR};

static bool
read_map_page(const BgvFork *heap, BlockNumber heap_block, char *page)
{
	BgvFork map = bgv_other_fork(heap, VISIBILITYMAP_FORKNUM);

	return bgv_current_page(&map, heap_block / BGV_VM_BLOCKS_PER_PAGE, page) ==
		   BGV_PAGE_SOUND;
}

/* Truncation takes every later page with it, so an old one rules it out. */
static bool
old_page_follows(const BgvSuspect *suspect)
{
	PGAlignedBlock page;

	for (uint64 block = (uint64) suspect->last + 1;
		 block <= Min((uint64) suspect->last + AGE_PROBES, MaxBlockNumber);
		 block++)
	{
		BgvPageState state = bgv_current_page(&suspect->fork, block, page.data);

		if (state == BGV_PAGE_ABSENT)
			break;
		if (state == BGV_PAGE_SOUND &&
			bgv_page_lsn(page.data) != InvalidXLogRecPtr &&
			bgv_page_lsn(page.data) < suspect->seen_lsn)
			return true;
	}
	return false;
}

/*
 * An earlier pass saw data from "block" on.  Only vacuum may have removed it
 * since, and vacuum leaves traces: it makes a visibility map and, with
 * checksums on, stamps or removes the map pages past a truncation.
 */
static BgvProof
ledger_proof(const BgvSuspect *suspect, const BgvOwner *owner,
			 BlockNumber block)
{
	static const BgvProof certain = {"an earlier pass saw data there",
									 BGV_ERROR};
	static const BgvProof likely = {
		"an earlier pass saw data there, and no vacuum seems to have truncated the table since",
		BGV_WARNING};
	BgvSegment map = {
		.fork = bgv_other_fork(&suspect->fork, VISIBILITYMAP_FORKNUM)};
	PGAlignedBlock page;

	if (XLogRecPtrIsInvalid(suspect->seen_lsn) ||
		suspect->seen_relid != owner->names.relid || !owner->rules.logged)
		return (BgvProof){0};
	if (owner->rules.never_empty || old_page_follows(suspect))
		return certain;
	if (bgv_stat_segment(&map) == ENOENT)
		return DataChecksumsEnabled() || !RecoveryInProgress() ? certain
															   : (BgvProof){0};
	if (DataChecksumsEnabled() &&
		read_map_page(&suspect->fork, block, page.data) &&
		bgv_page_lsn(page.data) != InvalidXLogRecPtr &&
		bgv_page_lsn(page.data) < suspect->seen_lsn)
		return likely;
	return (BgvProof){0};
}

/* For each of these blocks, why it must not be zero. */
void
bgv_prove_zeros(const BgvSuspect *suspect, const BgvOwner *owner,
				BlockNumber first, int count, BgvProof *proofs)
{
	BgvProof from_ledger = ledger_proof(suspect, owner, suspect->first);
	PGAlignedBlock map;
	PGAlignedBlock buffer;
	bool have_map = false;

	for (int i = 0; i < count; i++)
	{
		BlockNumber block = first + i;

		if (owner->rules.layout == BGV_LAYOUT_HEAP &&
			(i == 0 || block % BGV_VM_BLOCKS_PER_PAGE == 0))
			have_map = read_map_page(&suspect->fork, block, map.data);
		if (block == 0 && owner->rules.never_empty)
			proofs[i] = (BgvProof){
				"the first page of an index or sequence is always in use",
				BGV_ERROR};
		else if (have_map && bgv_vm_is_set(map.data, block))
			proofs[i] = map_proof;
		else if (owner->rules.logged &&
				 bgv_buffer_copy(&suspect->fork, block, buffer.data) ==
					 BGV_BUFFER_CLEAN &&
				 bgv_page_header(buffer.data)->pd_lower > SizeOfPageHeaderData)
			proofs[i] = (BgvProof){"its clean buffer holds data", BGV_ERROR};
		else
			proofs[i] = from_ledger;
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
				  read_map_page(&suspect->fork, suspect->last, map.data) &&
				  bgv_vm_is_set(map.data, suspect->last);
	int64 size = fork_size(&suspect->fork, suspect->last);
	BgvFinding finding;
	BgvProof proof;

	/* A missing file, and an empty index, are for bgv_examine_segments(). */
	if (size < 0 || size > suspect->last ||
		(size == 0 && owner->rules.never_empty))
		return;
	proof = mapped ? map_proof : ledger_proof(suspect, owner, size);
	if (proof.reason == NULL)
		return;
	bgv_finding_init(&finding, BGV_KIND_FILE_SIZE, BGV_SOURCE_TAIL,
					 &suspect->fork, size, suspect->last);
	finding.severity = proof.severity;
	finding.names = owner->names;
	finding.buffer_lost = true;
	BGV_PRINT_TEXT(finding.detail,
				   "the relation ends before block " INT64_FORMAT
				   ", but %s up to block %u",
				   size,
				   mapped ? "the visibility map shows that there was data"
						  : "an earlier pass saw data",
				   suspect->last);
	bgv_store_record(&finding);
}

/*
 * Lost contents are back only if the page is a restored one, or was written
 * from a buffer that still had them.  A page that the server has simply put
 * to new use hides the loss, and does not end it.
 */
bool
bgv_contents_are_back(const BgvFinding *finding, BgvPageState state,
					  const char *page)
{
	XLogRecPtr lsn = bgv_page_lsn(page);

	return state == BGV_PAGE_SOUND && !bgv_page_is_blank(page) &&
		   (lsn > finding->stale_lsn ||
			XLogRecPtrIsInvalid(finding->stale_lsn)) &&
		   (lsn <= finding->wal_end || !finding->buffer_lost);
}
