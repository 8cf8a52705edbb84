/*
 * copies.c
 *	  Judges copies of a damaged page in shared buffers and the OS cache.
 *	  Runs wherever findings are recorded or repaired.
 *
 * A valid buffer may be the damage itself: zero_damaged_pages makes one of
 * zeros, and ignore_checksum_failure one of the bad bytes, and either may have
 * been changed since.  Writing such a buffer would give bad data a good
 * checksum and send it to every standby.  So a buffer is trusted only on
 * evidence that it does not stem from the page now on disk.
 *
 * The disk, the OS cache and the buffer are looked at in that order, and no
 * lock covers all three.  That is safe for these reasons:
 *
 * - bgv_find_copy() judges a private copy, so its answer is only a forecast.
 *   repair() asks bgv_buffer_objection() again with the buffer pinned and
 *   locked exclusively, and keeps that lock until it has logged the page.  So
 *   it logs the bytes that were judged, even if the buffer was evicted and
 *   read again in between.
 * - A process notes a lenient setting before that takes effect, the note is
 *   never taken back, and it is read after the buffer has been locked or
 *   copied.  So it covers the read that filled that buffer.
 * - The server reads through the OS cache.  If a good cached copy is evicted
 *   after the look, a new buffer may be read from the damage.  But one with
 *   the damage's bytes, zeros or a bad structure is refused first, one of a
 *   lost write is older than the cached copy, and repair()'s own reads are
 *   strict.  What remains is a buffer that another session both read leniently
 *   and changed within that moment; its change has logged the page already.
 * - A clean buffer is unchanged, hints aside, since it was read or last
 *   written.  If it stems from the damage and was written after the look at
 *   the disk, the server has already replaced the damaged page with it, and
 *   writing it again changes nothing.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "judge/copies.h"
#include "state/strictreads.h"
#include "page/checksum.h"

/* To look for copies of a larger finding would hold up the pass. */
#define MAX_WEIGHED_PAGES 1024

BgvBadPage
bgv_bad_page(const BgvQuestion *question, const BgvAnswer *answer, int page)
{
	const BgvChunk *chunk = &answer->chunk;

	return (BgvBadPage){chunk->fork,
						chunk->first + page,
						bgv_layout_of(&question->rules, &chunk->fork),
						chunk->states[page],
						bgv_nth_page(chunk->pages, page),
						question->witness};
}

static bool
is_readable(const BgvBadPage *bad)
{
	return bad->state != BGV_PAGE_UNREADABLE;
}

bool
bgv_page_is_well_formed(const char *page, BlockNumber block, BgvLayout layout)
{
	return bgv_header_is_sane(page) &&
		   bgv_structure_fault(page, block, layout) == NULL;
}

/*
 * A buffer keeps the checksum field that it was read with, or 0 if it began
 * as a zero page.  Could this one have been read from the bad image?
 */
static bool
may_stem_from_image(const BgvBadPage *bad, const char *buffer)
{
	return is_readable(bad) && bgv_header_is_sane(bad->image) &&
		   bgv_page_header(buffer)->pd_checksum ==
			   bgv_page_header(bad->image)->pd_checksum;
}

/* A zeroed or stale page, or bad structure, passes the server's checks. */
static bool
server_rejects(const BgvBadPage *bad)
{
	return bad->state == BGV_PAGE_BAD_CHECKSUM ||
		   bad->state == BGV_PAGE_BAD_HEADER || !is_readable(bad);
}

/* After a lost write, the last pass may have seen the page that is too old. */
static BgvTestimony
testimony_on(const BgvBadPage *bad, const char *copy)
{
	BgvTestimony testimony =
		bgv_witness_compare(bad->witness, copy, bad->block, bad->layout);

	return testimony == BGV_WITNESS_AGREES && bad->state == BGV_PAGE_STALE &&
				   bgv_page_lsn(copy) <= bgv_page_lsn(bad->image)
			   ? BGV_WITNESS_DISAGREES
			   : testimony;
}

/* Says why the buffer cannot be trusted, or returns NULL.  Does no I/O. */
const char *
bgv_buffer_objection(const BgvBadPage *bad, const char *buffer,
					 BgvBufferState state)
{
	uint16 stored = bgv_page_header(buffer)->pd_checksum;
	uint16 computed;
	uint32 sum;
	BgvTestimony testimony;

	if (PageIsNew((Page) buffer))
		return "its buffer is a page of zeros, as zero_damaged_pages makes";
	if (!bgv_page_is_well_formed(buffer, bad->block, bad->layout))
		return "its buffer fails the structure checks";
	if (is_readable(bad) && memcmp(buffer, bad->image, BLCKSZ) == 0)
		return "its buffer holds the same bytes as the damaged page";

	testimony = testimony_on(bad, buffer);
	if (testimony != BGV_WITNESS_SILENT)
		return testimony == BGV_WITNESS_AGREES
				   ? NULL
				   : "its buffer differs from its fingerprint too";

	/* Such a page makes no buffer, so later changes do not matter. */
	if (server_rejects(bad) && bgv_reads_were_strict())
		return NULL;

	/* The server reads through the OS cache, so it never saw the damage. */
	if (bad->cache_is_good && bgv_page_lsn(buffer) >= bad->cache_lsn)
		return NULL;
	if (DataChecksumsEnabled())
	{
		/* It is the page that was once read, or the one that was written. */
		bgv_checksum_pages(buffer, bad->block, 1, &sum);
		computed = bgv_fold_checksum(sum);
		if (computed == stored ||
			(is_readable(bad) &&
			 computed == bgv_page_header(bad->image)->pd_checksum))
			return NULL;
		if (stored != 0 && !may_stem_from_image(bad, buffer))
			return NULL;
	}
	if (state != BGV_BUFFER_CLEAN)
		return "its buffer has changed since it was read and may stem from the damaged page; the next checkpoint will write it regardless";

	/* Unchanged, so it would show the image's fault if it stemmed from it. */
	if (bad->state != BGV_PAGE_BAD_CHECKSUM ||
		!may_stem_from_image(bad, buffer))
		return NULL;
	return "its buffer may have been read from the damaged page, as ignore_checksum_failure allows";
}

static bool
is_good_in_cache(const BgvBadPage *bad, char *page)
{
	BgvTestimony testimony;

	if (!bgv_page_is_cached(&bad->fork, bad->block) ||
		bgv_read_page(&bad->fork, bad->block, BGV_READ_CACHED, page) !=
			BGV_PAGE_SOUND ||
		!bgv_page_is_well_formed(page, bad->block, bad->layout))
		return false;
	testimony = testimony_on(bad, page);
	if (testimony != BGV_WITNESS_SILENT)
		return testimony == BGV_WITNESS_AGREES;

	/* Such damage is well formed, so only a later version is not the damage. */
	return (bad->state != BGV_PAGE_STALE && bad->state != BGV_PAGE_CHANGED) ||
		   bgv_page_lsn(page) > bgv_page_lsn(bad->image);
}

/* Puts the copy in "good".  With none to trust, "objection" says why. */
BgvCopy
bgv_find_copy(BgvBadPage *bad, char *good, const char **objection)
{
	BgvBufferState state;

	*objection =
		"only pages of a main fork that were good until they reached the disk can be written back";
	if (bad->fork.fork != MAIN_FORKNUM || bad->state == BGV_PAGE_FUTURE_LSN ||
		bad->state == BGV_PAGE_ABSENT || bad->state == BGV_PAGE_UNREAD)
		return BGV_COPY_NONE;
	bad->cache_is_good = is_good_in_cache(bad, good);
	bad->cache_lsn =
		bad->cache_is_good ? bgv_page_lsn(good) : InvalidXLogRecPtr;
	state = bgv_buffer_copy(&bad->fork, bad->block, good);
	if (state != BGV_BUFFER_ABSENT)
		*objection = bgv_buffer_objection(bad, good, state);
	else
		*objection =
			bad->cache_is_good
				? NULL
				: "neither shared buffers nor the OS cache hold a good copy";
	if (*objection != NULL)
		return BGV_COPY_NONE;
	return bad->cache_is_good && state == BGV_BUFFER_ABSENT ? BGV_COPY_CACHE
															: BGV_COPY_BUFFER;
}

/* Adds the next of a finding's bad pages to the verdict on its good copy. */
void
bgv_weigh_copy(BgvFinding *finding, BgvBadPage *bad, int64 earlier_pages)
{
	BgvCopy copy = BGV_COPY_NONE;
	PGAlignedBlock good;
	const char *objection;

	if (earlier_pages > 0 && finding->copy == BGV_COPY_NONE)
		return;
	if (earlier_pages < MAX_WEIGHED_PAGES)
		copy = bgv_find_copy(bad, good.data, &objection);
	if (copy != BGV_COPY_NONE)
		bgv_landmarks_pick(&finding->landmarks, good.data,
						   is_readable(bad) ? bad->image : NULL, bad->block,
						   bad->layout);
	finding->copy =
		earlier_pages == 0 ? copy : bgv_combine_copies(finding->copy, copy);
}
